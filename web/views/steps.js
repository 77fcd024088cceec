// Step time over the run, by phase.

function stepChart(rows) {
    const columns = rows.map(
        ([first, steps, upset, longest, ...phases]) => ({
            first,
            steps,
            upset,
            longest,
            phases,
            total: sum(phases),
        }),
    );
    const steady = columns.filter((column) => !column.upset), last = columns.at(-1), width = columns[0].steps;
    const usual = steady.map((column) => column.total).sort((a, b) => a - b)[steady.length >> 1];
    // A lone spike would flatten the rest.
    const high = 1.1 *
            Math.max(
                most(steady, (column) => Math.min(column.total, 6 * usual)),
                most(steady, (column) => Math.min(column.longest, 2 * usual)),
            ) ||
        1;
    const marks = (toX, toY) =>
        columns.map((column) => {
            const x = toX(column.first - 0.5),
                room = toX(column.first + column.steps - 0.5) - x,
                wide = Math.min(
                    room -
                        (room > 8 ? 2 : room > 3 ? 0.6 : 0),
                    90,
                );
            const across = { x: x + (room - wide) / 2, width: wide };
            let level = 0;
            return svg(
                "g",
                { opacity: column.upset ? 0.4 : 1 },
                column.phases.map((us, i) => {
                    const bottom = toY(level), y = toY(level += us);
                    return bottom > y &&
                        svg("rect", { ...across, y, height: bottom - y, fill: colour(PHASES[i]) });
                }),
                (column.steps > 1 || column.total > high) && svg("rect", {
                    ...across,
                    y: toY(column.longest) - 1,
                    height: 1.5,
                    fill: colour(column.longest > high ? "ink" : "other"),
                }),
            );
        });
    const describe = (index) => {
        const { first, steps, upset, longest, phases, total } = columns[index];
        const which = steps > 1
            ? `Steps ${count(first)} to ${count(first + steps - 1)}: mean`
            : `Step ${count(first)}:`;
        return [
            `${which} ${time(total)}${upset && ` (${upset})`}`,
            steps > 1 && `longest ${time(longest)}`,
            ...phases.map((us, i) => us > total / 200 && `${label(PHASES[i])} ${time(us)}`),
        ].filter(Boolean)
            .join("\n");
    };
    return [
        chart({
            title: "Step time over the run",
            height: 240,
            marks,
            describe,
            stops: columns.map((column) => column.first + (column.steps - 1) / 2),
            x: { low: 0.5, high: last.first + last.steps - 0.5, spell: count },
            y: { low: 0, high, spell: time },
        }),
        legend(
            PHASES.filter((_, i) => columns.some((column) => column.phases[i] > column.total / 200))
                .map((phase) => [label(phase), phase]),
        ),
        caption(
            width > 1 &&
                `Each column is the mean of ${plural(width, "step")}, with a tick at their longest. `,
            columns.some((column) => column.longest > high) &&
                "A dark tick at the top is a step beyond the scale. ",
            steady.length < columns.length &&
                "Faint steps were warming up, compiling or being profiled, and count in no timing.",
        ),
    ];
}

function stepsView({ details, isRun }) {
    if (!details?.steps.length) {
        return empty(
            "No step was seen. ",
            isRun ? ["Mark the end of each with ", command("hotstep.step()"), "."] : [
                "Call ",
                command("prof.step()"),
                " after each, under a profiler schedule; or record with ",
                command("hotstep run"),
                ".",
            ],
        );
    }
    const holder = h("div");
    const chooser = choice(
        "Series",
        [["Training", details.steps], ["Evaluation", details.evaluation]],
        (rows) => replace(holder, stepChart(rows)),
    );
    return card(null, details.evaluation.length > 0 && h(".tools", chooser), holder);
}
