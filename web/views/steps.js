// The Steps view: step time over the run, as columns stacked by phase. A column may cover several steps.

// `perturbation` is "" for normal steps, or says why their time is not typical.
function parseStepColumn([first, steps, perturbation, longestUs, ...phasesUs]) {
    return { first, steps, perturbation, longestUs, phasesUs, totalUs: sum(phasesUs) };
}

// The top of the y axis. It is capped at multiples of the median, so that one spike cannot flatten the other
// steps.
function stepAxisTop(steady) {
    const medianUs =
        steady.map((column) => column.totalUs).sort((a, b) => a - b)[Math.floor(steady.length / 2)];
    const maxMeanUs = maxOf(steady, (column) => Math.min(column.totalUs, 6 * medianUs));
    const maxLongestUs = maxOf(steady, (column) => Math.min(column.longestUs, 2 * medianUs));
    return 1.1 * Math.max(maxMeanUs, maxLongestUs) || 1;
}

function columnGapPx(slotPx) {
    if (slotPx > 8) {
        return 2;
    }
    return slotPx > 3 ? 0.6 : 0;
}

function drawStepColumn(column, topUs, toX, toY) {
    const left = toX(column.first - 0.5);
    const slotPx = toX(column.first + column.steps - 0.5) - left;
    const width = Math.min(slotPx - columnGapPx(slotPx), 90);
    const x = left + (slotPx - width) / 2;
    let stackedUs = 0;
    const phases = column.phasesUs.map((us, i) => {
        const bottom = toY(stackedUs);
        stackedUs += us;
        const y = toY(stackedUs);
        return bottom > y && svg("rect", { x, width, y, height: bottom - y, fill: cssColour(PHASES[i]) });
    });
    const longestTick = (column.steps > 1 || column.totalUs > topUs) && svg("rect", {
        x,
        width,
        y: toY(column.longestUs) - 1,
        height: 1.5,
        fill: cssColour(column.longestUs > topUs ? "ink" : "other"),
    });
    return svg("g", { opacity: column.perturbation ? 0.4 : 1 }, phases, longestTick);
}

function describeStepColumn({ first, steps, perturbation, longestUs, phasesUs, totalUs }) {
    const range = steps > 1
        ? `Steps ${formatCount(first)} to ${formatCount(first + steps - 1)}: mean`
        : `Step ${formatCount(first)}:`;
    return [
        `${range} ${formatTime(totalUs)}${perturbation && ` (${perturbation})`}`,
        steps > 1 && `longest ${formatTime(longestUs)}`,
        ...phasesUs.map((us, i) => us > totalUs / 200 && `${phaseLabel(PHASES[i])} ${formatTime(us)}`),
    ].filter(Boolean).join("\n");
}

function stepChart(rows) {
    const columns = rows.map(parseStepColumn);
    const steady = columns.filter((column) => !column.perturbation);
    const topUs = stepAxisTop(steady);
    const last = columns.at(-1);
    const stepsPerColumn = columns[0].steps;
    const visiblePhases = PHASES.filter((_, i) =>
        columns.some((column) => column.phasesUs[i] > column.totalUs / 200)
    );
    return [
        chart({
            title: "Step time over the run",
            height: 240,
            marks: (toX, toY) => columns.map((column) => drawStepColumn(column, topUs, toX, toY)),
            describe: (index) => describeStepColumn(columns[index]),
            stops: columns.map((column) => column.first + (column.steps - 1) / 2),
            x: { low: 0.5, high: last.first + last.steps - 0.5, format: formatCount },
            y: { low: 0, high: topUs, format: formatTime },
        }),
        legend(visiblePhases.map((phase) => [phaseLabel(phase), phase])),
        caption(
            stepsPerColumn > 1 &&
                `Each column is the mean of ${
                    plural(stepsPerColumn, "step")
                }, with a tick at their longest. `,
            columns.some((column) => column.longestUs > topUs) &&
                "A dark tick at the top is a step beyond the scale. ",
            steady.length < columns.length &&
                "Faint steps were warming up, compiling or being profiled, and count in no timing.",
        ),
    ];
}

function stepsView({ details, isRun }) {
    if (!details?.steps.length) {
        const runHint = ["Mark the end of each with ", code("hotstep.step()"), "."];
        const traceHint = [
            "Call ",
            code("prof.step()"),
            " after each, under a profiler schedule; or record with ",
            code("hotstep run"),
            ".",
        ];
        return emptyCard("No step was seen. ", isRun ? runHint : traceHint);
    }
    const container = h("div");
    const options = [["Training", details.steps], ["Evaluation", details.evaluation]];
    const toggles = toggleGroup("Series", options, (rows) => setChildren(container, stepChart(rows)));
    return card(null, details.evaluation.length > 0 && h(".tools", toggles), container);
}
