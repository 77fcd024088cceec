// The loss, and gradient norms by layer and step.

function gradientMap({ steps, rows, layers }) {
    const LEFT = 230, AXIS = 20, ROW = rows.length > 40 ? 11 : 16, height = rows.length * ROW + AXIS;
    const logs = rows.flatMap(([, ...norms]) => norms.filter((norm) => norm > 0).map(Math.log10));
    const high = logs.length ? Math.max(...logs) : 0, low = Math.max(Math.min(high - 1, ...logs), high - 12);
    const paint = (norm) =>
        norm < 0
            ? colour("error")
            : !norm
            ? colour("data_fetch")
            : `color-mix(in srgb, var(--accent) ${
                Math.round(Math.max(0, 6 + 94 * (Math.log10(norm) - low) / (high - low)))
            }%, var(--wash))`;
    const box = h(
            ".chart",
            { role: "application", "aria-label": "Gradient norms by layer and step. The arrow keys move." },
        ),
        readout = h(".readout", { role: "status" });
    const cursor = svg("rect", { height: ROW, fill: "none", stroke: colour("ink"), visibility: "hidden" });
    let wide = 1, row = 0, column = 0;
    const point = (down, across) => {
        row = Math.max(0, Math.min(down, rows.length - 1));
        column = Math.max(0, Math.min(across, steps.length - 1));
        fill(cursor, { x: LEFT + column * wide, y: row * ROW, width: wide, visibility: "visible" }, []);
        const norm = rows[row][column + 1];
        return `${rows[row][0]}\nstep ${count(steps[column])}: ${
            norm == null ? "not sampled" : norm < 0 ? "not finite" : `norm ${precise(norm)}`
        }`;
    };
    const move = (down, across) => () =>
        replace(readout, point(row + down, column + across).replace("\n", " · "));
    whenSized(box, (width) => {
        wide = (width - LEFT) / steps.length;
        replace(
            box,
            svg(
                "svg",
                { height },
                rows.map((
                    [name, ...norms],
                    down,
                ) => [
                    svg(
                        "text",
                        { x: LEFT - 8, y: down * ROW + ROW / 2 + 3, "text-anchor": "end" },
                        name.length > 36 ? `…${name.slice(-35)}` : name,
                    ),
                    norms.map((norm, across) =>
                        norm != null && svg("rect", {
                            x: LEFT + across * wide,
                            y: down * ROW,
                            width: Math.max(wide - 1, 1),
                            height: ROW - 1,
                            style: { fill: paint(norm) },
                        })
                    ),
                ]),
                steps.map((step, i) =>
                    i % Math.ceil(60 / wide) == 0 &&
                    svg(
                        "text",
                        { x: LEFT + (i + 0.5) * wide, y: height - 5, "text-anchor": "middle" },
                        count(step),
                    )
                ),
                cursor,
            ),
        );
    });
    withTip(box, (event) => {
        const { left, top } = box.getBoundingClientRect();
        return point(
            Math.floor((event.clientY - top) / ROW),
            Math.floor((event.clientX - left - LEFT) / wide),
        );
    });
    onKeys(box, {
        ArrowUp: move(-1, 0),
        ArrowDown: move(1, 0),
        ArrowLeft: move(0, -1),
        ArrowRight: move(0, 1),
    });
    return card(
        "Gradient norm by layer, at the steps that were sampled",
        box,
        legend([
            [precise(10 ** low), "wash"],
            [`${precise(10 ** high)}, on a log scale`, "accent"],
            ["zero", "data_fetch"],
            ["not finite", "error"],
        ]),
        readout,
        layers > rows.length &&
            caption(
                `The ${
                    count(layers)
                } parameters share ${rows.length} rows. Each is named for its first, and shows its largest norm.`,
            ),
    );
}

function trainingView({ details, rank, isRun }) {
    const curves = [["Loss", rank.health?.loss], ["Gradient norm", rank.health?.gradient_norm]].filter(
        ([, points]) => points?.length,
    );
    if (!curves.length && !details?.gradients) {
        return empty(
            isRun ? "The job made no backward pass and update, so there are no gradients." : [
                "A trace holds no losses or gradients. Record them with ",
                command("hotstep run train.py"),
                ".",
            ],
        );
    }
    return h(
        ".stack",
        h(
            ".tiles",
            curves.map(([name, points]) =>
                lineChart({
                    title: `${name}, by step`,
                    series: [{ name, points }],
                    spellX: count,
                    spellY: precise,
                    unit: "Step ",
                })
            ),
        ),
        details.gradients && gradientMap(details.gradients),
    );
}
