// The three views of the page of `hotstep diff`: its overview, its differential flame graph and its tables.

const BEFORE = 0, AFTER = 1;

// Merges both sides' flames into one tree. A node's `sides[side][weight]` is its cost in one step. Frames are
// matched by kind, name and source text, not by line number, so a line that has moved still matches.
function mergeFlames(sides) {
    const newNode = (frame, parent) => ({
        ...frame,
        parent,
        children: [],
        childByKey: new Map(),
        sides: [{}, {}],
    });

    function merge(node, target, side) {
        for (const weight in WEIGHTS) {
            target.sides[side][weight] = sideWeight(target, side, weight) +
                node[weight] * sides[side].weights[weight];
        }
        for (const child of node.children) {
            const key = JSON.stringify([child.kind, child.name, child.source]);
            let merged = target.childByKey.get(key);
            if (!merged) {
                merged = newNode(child, target);
                target.childByKey.set(key, merged);
                target.children.push(merged);
            }
            // The later side is merged last, so its line numbers are the ones shown.
            merged.title = child.title;
            merged.line = child.line;
            merge(child, merged, side);
        }
    }

    const root = newNode(parseFrame(["group", "all"]));
    sides.forEach(({ flame }, side) => merge(parseFlame(flame), root, side));
    return root;
}

const sideWeight = (node, side, weight) => node.sides[side][weight] ?? 0;

// Sets the totals by which flameGraph sizes the nodes to those of one side.
function useWidthsOf(node, side) {
    for (const weight in WEIGHTS) {
        node[weight] = sideWeight(node, side, weight);
    }
    node.children.forEach((child) => useWidthsOf(child, side));
}

// Red for an increase and blue for a decrease, stronger for a larger relative change. Under 5% stays grey.
function changeColour(node, weight) {
    const before = sideWeight(node, BEFORE, weight);
    const after = sideWeight(node, AFTER, weight);
    const relativeChange = Math.abs(after - before) / Math.max(before, after);
    const percent = Math.min(100, Math.max(0, relativeChange - 0.05) * 160);
    return `color-mix(in srgb, var(--${after > before ? "worse" : "better"}) ${percent}%, var(--group))`;
}

function describeChange(node, weight) {
    const { format } = WEIGHTS[weight];
    const before = sideWeight(node, BEFORE, weight);
    const after = sideWeight(node, AFTER, weight);
    let change = signed(format)(after - before);
    if (before && after) {
        change += ` (${after > before ? "+" : ""}${Math.round((after / before - 1) * 100)}%)`;
    }
    return [`${before ? format(before) : "new"} → ${after ? format(after) : "gone"}`, change];
}

function flameDiffView({ data }) {
    const root = mergeFlames(data.sides);
    if (!root.sides.every(hasWeight)) {
        return emptyCard(
            "One of the two has no operators or lines. Record both without ",
            code("--no-window"),
            ".",
        );
    }
    // Work that was removed has no width afterwards, and new work has none before. So start with the slower
    // side.
    const options = [["Widths after", AFTER], ["Widths before", BEFORE]];
    if (data.comparison.verdict == "faster") {
        options.reverse();
    }
    const container = h("div");
    const toggles = toggleGroup("Widths of", options, (side) => {
        useWidthsOf(root, side);
        setChildren(container, flameGraph(root, { colourOf: changeColour, describe: describeChange }));
    });
    const omitted = sum(data.sides, (side) => side.flame.omitted);
    return card(
        null,
        h(".tools", toggles),
        container,
        legend([["more than before", "worse"], ["much the same", "group"], ["less", "better"]]),
        caption("It rests on a few profiled steps of each side, so a faint colour may be noise."),
        omittedCaption(omitted, "narrow frame", "merged into the frames above"),
    );
}

function phaseChangesCard(title, { phases }) {
    const totalUs = (key) => sum(phases, (phase) => phase[key]);
    const longestUs = Math.max(totalUs("before_us"), totalUs("after_us"));
    const shown = phases.filter((phase) => Math.max(phase.before_us, phase.after_us) >= longestUs / 100);
    if (!shown.length) {
        return null;
    }
    const bar = (name, key) => [
        h("span", name),
        meter(phases.map((phase) => [phase[key] / longestUs, phase.name, phaseLabel(phase.name)])),
        h("span", formatTime(totalUs(key))),
        h("span"),
    ];
    const rows = shown.map((phase) => ({ ...phase, phase: phaseLabel(phase.name) }));
    const columns = [
        ["Phase", "phase"],
        ["Before", "before_us", formatTime],
        ["After", "after_us", formatTime],
        ["Change", "change_us", signed(formatTime)],
    ];
    return card(
        title,
        h(".shares", bar("Before", "before_us"), bar("After", "after_us")),
        legend(shown.map((phase) => [phaseLabel(phase.name), phase.name])),
        sortableTable(rows, columns).element,
    );
}

function gateLine({ tripped, allowed }) {
    const percent = Number((allowed * 100).toFixed(2));
    return h(tripped ? "p.error" : "p.good", `The gate of ${percent}% ${tripped ? "failed" : "passed"}.`);
}

function peakChanges({ before, after }) {
    const change = (key) =>
        before[key] && after[key] && `${formatBytes(before[key])} → ${formatBytes(after[key])}`;
    return keyFigures([
        ["peak memory", change("peak_bytes")],
        ["peak of CPU tensors", change("peak_tensor_bytes")],
        ["peak on the GPU", change("peak_device_bytes")],
    ]);
}

function findingChanges({ new_findings: added, gone_findings: gone }) {
    const goneLine = ({ rule, message, file, line }) =>
        h("p", h("b.good", rule), `: ${message}`, file && h("span.soft", ` (${file}:${line})`));
    return h(
        ".stack",
        added.length > 0 && [h("h3", "New findings"), added.map((finding) => findingCard(finding, false))],
        gone.length > 0 && card("Findings that are gone", gone.map(goneLine)),
        !added.length && !gone.length && emptyCard("No finding came or went."),
    );
}

const sideName = ({ path }, { runs }) => (runs > 1 ? `${path} (the median of ${runs} runs)` : path);

function comparisonOverviewView({ data: { comparison, headlines, sides } }) {
    const { before, after, evaluation, gate, warnings } = comparison;
    const measurements = h(
        ".stack",
        phaseChangesCard("A step, at the same batch size and machine speed", comparison),
        evaluation && phaseChangesCard("An evaluation step", evaluation),
        warnings.length > 0 && card("Notes on the recordings", warnings.map((warning) => caption(warning))),
    );
    return [
        h("h1", headlines[0]),
        h("p.soft", `${sideName(sides[BEFORE], before)} → ${sideName(sides[AFTER], after)}`),
        headlines[1] && h("p", headlines[1]),
        gate && gateLine(gate),
        peakChanges(comparison.memory),
        h(".overview", measurements, findingChanges(comparison)),
    ];
}

function changesView({ data: { comparison } }) {
    const columns = [
        ["Name", "name"],
        ["Source", "source"],
        ["CPU before", "cpu_before", formatTime],
        ["CPU after", "cpu_after", formatTime],
        ["GPU before", "device_before", formatTime],
        ["GPU after", "device_after", formatTime],
        ["Change", "change_us", signed(formatTime)],
    ];
    const flatten = (row) => ({
        ...row,
        name: row.name ?? `${row.file}:${row.line}`,
        cpu_before: row.before?.cpu_us,
        cpu_after: row.after?.cpu_us,
        device_before: row.before?.device_us,
        device_after: row.after?.device_us,
    });
    const tables = [
        ["Lines", comparison.lines],
        ["Modules", comparison.modules],
        ["Operators", comparison.operators],
        ["Kernels", comparison.kernels],
    ];
    if (tables.every(([, rows]) => !rows.length)) {
        return emptyCard(noWindowHint());
    }
    return tableCard(tables.map(([name, rows]) => [
        name,
        () => sortableTable(rows.map(flatten), columns),
        !rows.length && "One of the two did not record them",
    ]));
}
