// The Gradients view: the loss and the gradient norm by step, and a heat map of gradient norms by layer.
//
// In the heat map's data, a row is [layer name, ...norms]. A norm is null if it was not sampled, and negative
// if the gradient had a NaN or Inf.

// The colour scale's ends, as logarithms. It spans at least 1 and at most 12 orders of magnitude.
function normScale(rows) {
    const logs = rows.flatMap(([, ...norms]) => norms.filter((norm) => norm > 0).map(Math.log10));
    const high = logs.length ? Math.max(...logs) : 0;
    return { low: Math.max(Math.min(high - 1, ...logs), high - 12), high };
}

function normColour(norm, { low, high }) {
    if (norm < 0) {
        return cssColour("error");
    }
    if (norm == 0) {
        return cssColour("data_fetch");
    }
    const percent = Math.round(Math.max(0, 6 + 94 * (Math.log10(norm) - low) / (high - low)));
    return `color-mix(in srgb, var(--accent) ${percent}%, var(--wash))`;
}

function describeNorm(norm) {
    if (norm == null) {
        return "not sampled";
    }
    return norm < 0 ? "not finite" : `norm ${formatReal(norm)}`;
}

function gradientMap({ steps, rows, layers }) {
    const LABELS_PX = 230, AXIS_PX = 20;
    const rowPx = rows.length > 40 ? 11 : 16;
    const height = rows.length * rowPx + AXIS_PX;
    const scale = normScale(rows);
    const box = h(".chart", {
        role: "application",
        "aria-label": "Gradient norms by layer and step. The arrow keys move.",
    });
    const readout = h(".readout", { role: "status" });
    const cursor = svg("rect", {
        height: rowPx,
        fill: "none",
        stroke: cssColour("ink"),
        visibility: "hidden",
    });
    let columnPx = 1;
    let cursorRow = 0, cursorColumn = 0;

    // Moves the cursor to a cell, and returns the cell's text.
    function select(row, column) {
        cursorRow = clamp(row, 0, rows.length - 1);
        cursorColumn = clamp(column, 0, steps.length - 1);
        const x = LABELS_PX + cursorColumn * columnPx;
        populate(cursor, { x, y: cursorRow * rowPx, width: columnPx, visibility: "visible" });
        const [name, ...norms] = rows[cursorRow];
        return `${name}\nstep ${formatCount(steps[cursorColumn])}: ${describeNorm(norms[cursorColumn])}`;
    }

    const moveBy = (down, across) => () => {
        setChildren(readout, select(cursorRow + down, cursorColumn + across).replace("\n", " · "));
    };

    function drawRow([name, ...norms], row) {
        const y = row * rowPx;
        const label = name.length > 36 ? `…${name.slice(-35)}` : name;
        const cell = (norm, column) =>
            norm != null && svg("rect", {
                x: LABELS_PX + column * columnPx,
                y,
                width: Math.max(columnPx - 1, 1),
                height: rowPx - 1,
                style: { fill: normColour(norm, scale) },
            });
        return [
            svg("text", { x: LABELS_PX - 8, y: y + rowPx / 2 + 3, "text-anchor": "end" }, label),
            norms.map(cell),
        ];
    }

    function drawStepLabel(step, column) {
        const columnsPerLabel = Math.ceil(60 / columnPx);
        const x = LABELS_PX + (column + 0.5) * columnPx;
        return column % columnsPerLabel == 0 &&
            svg("text", { x, y: height - 5, "text-anchor": "middle" }, formatCount(step));
    }

    onWidthChange(box, (width) => {
        columnPx = (width - LABELS_PX) / steps.length;
        setChildren(box, svg("svg", { height }, rows.map(drawRow), steps.map(drawStepLabel), cursor));
    });
    addTooltip(box, (event) => {
        const { left, top } = box.getBoundingClientRect();
        const row = Math.floor((event.clientY - top) / rowPx);
        const column = Math.floor((event.clientX - left - LABELS_PX) / columnPx);
        return select(row, column);
    });
    onKeys(box, {
        ArrowUp: moveBy(-1, 0),
        ArrowDown: moveBy(1, 0),
        ArrowLeft: moveBy(0, -1),
        ArrowRight: moveBy(0, 1),
    });
    return card(
        "Gradient norm by layer, at the steps that were sampled",
        box,
        legend([
            [formatReal(10 ** scale.low), "wash"],
            [`${formatReal(10 ** scale.high)}, on a log scale`, "accent"],
            ["zero", "data_fetch"],
            ["not finite", "error"],
        ]),
        readout,
        layers > rows.length && caption(
            `The ${formatCount(layers)} parameters share ${rows.length} rows. ` +
                "Each is named for its first, and shows its largest norm.",
        ),
    );
}

function trainingView({ details, rank, isRun }) {
    const curves = [
        ...(rank.health?.losses ?? []).map((points, i, all) => ({
            name: all.length > 1 ? `Loss of optimizer ${i + 1}` : "Loss",
            points,
        })),
        { name: "Gradient norm", points: rank.health?.gradient_norm },
    ].filter(({ points }) => points?.length);
    if (!curves.length && !details?.gradients) {
        const runHint = "The job made no backward pass and update, so there are no gradients.";
        const traceHint = [
            "A trace holds no losses or gradients. Record them with ",
            code("hotstep run train.py"),
            ".",
        ];
        return emptyCard(isRun ? runHint : traceHint);
    }
    const curveChart = (curve) =>
        lineChart({
            title: `${curve.name}, by step`,
            series: [curve],
            formatX: formatCount,
            formatY: formatReal,
            xPrefix: "Step ",
        });
    return h(
        ".stack",
        h(".tiles", curves.map(curveChart)),
        details.gradients && gradientMap(details.gradients),
    );
}
