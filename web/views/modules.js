// The Modules view: a collapsible tree of nn.Modules, with their forward and backward times.

// The part of a node's total that lies under "backward" frames.
function backwardWeight(node, weight) {
    return node.kind == "backward"
        ? node[weight]
        : sum(node.children, (child) => backwardWeight(child, weight));
}

const forwardWeight = (node, weight) => node[weight] - backwardWeight(node, weight);

// The nodes that start expanded: the top level, and then whole levels for as long as the rows stay few.
function initiallyExpanded(root, submodules) {
    const MAX_ROWS = 24;
    const expanded = new Set();
    let level = submodules(root);
    let rows = level.length;
    while (level.length) {
        const nextLevel = level.flatMap(submodules);
        rows += nextLevel.length;
        if (expanded.size && rows > MAX_ROWS) {
            break;
        }
        level.forEach((node) => expanded.add(node));
        level = nextLevel;
    }
    return expanded;
}

function noModulesHint(details, isRun) {
    if (!isRun) {
        return noFramesHint("modules");
    }
    const hasWindow = details && parseFlame(details.flame).cpu > 0;
    return hasWindow
        ? "No nn.Module was called in the profiled steps, or only inside compiled code."
        : noWindowHint();
}

function modulesView({ details, isRun }) {
    const root = details && parseFlame(details.modules);
    if (!root?.children.length) {
        return emptyCard(noModulesHint(details, isRun));
    }
    const weights = ["cpu", "device"].filter((weight) => root[weight] > 0);
    const sortWeight = weights.at(-1) ?? "cpu"; // Also sizes the bars.
    const submodules = (node) =>
        node.children.filter((child) => child.kind == "module").sort((a, b) => b[sortWeight] - a[sortWeight]);
    const expanded = initiallyExpanded(root, submodules);
    const max = maxOf(root.children, (node) => node[sortWeight]) || 1;
    const body = h("tbody");

    function toggle(node, rowIndex) {
        if (expanded.has(node)) {
            expanded.delete(node);
        } else {
            expanded.add(node);
        }
        draw();
        body.rows[rowIndex].querySelector("button").focus(); // Drawing replaced the focused button.
    }

    function subtreeRows(node, depth) {
        const isExpanded = expanded.has(node);
        const expander = h("button.expander", {
            "aria-label": node.name,
            "aria-expanded": `${isExpanded}`,
            style: { visibility: submodules(node).length ? "visible" : "hidden" },
            onclick: () => toggle(node, row.sectionRowIndex),
        }, isExpanded ? "▾" : "▸");
        const nameCell = h(
            "td.text.wide",
            { title: node.title, style: { "padding-left": `${depth * 16}px` } },
            expander,
            h("span.code", node.name),
            node.file != node.name && h("span.soft", ` ${node.file}`), // `file` holds the class.
        );
        const bar = meter([
            [forwardWeight(node, sortWeight) / max, "forward"],
            [backwardWeight(node, sortWeight) / max, "backward"],
        ]);
        const timeCells = (weight) => [
            h("td", formatTime(forwardWeight(node, weight))),
            h("td", formatTime(backwardWeight(node, weight))),
        ];
        const row = h(
            "tr",
            nameCell,
            h("td", { style: { width: "22%" } }, bar),
            h("td", formatCount(node.calls)),
            weights.map(timeCells),
            root.memory > 0 && h("td", formatBytes(node.memory)),
        );
        return [row, isExpanded && submodules(node).map((child) => subtreeRows(child, depth + 1))];
    }

    function draw() {
        setChildren(body, submodules(root).map((node) => subtreeRows(node, 0)));
    }

    const headings = ["", "Calls"];
    for (const weight of weights) {
        const processor = weight == "cpu" ? "CPU" : "GPU";
        headings.push(`${processor} forward`, `${processor} backward`);
    }
    if (root.memory > 0) {
        headings.push("Allocated");
    }
    const head = h("thead", h("tr", h("th.text", "Module"), headings.map((heading) => h("th", heading))));
    draw();
    return card(
        null,
        h(".scroll", h("table", head, body)),
        legend([["forward", "forward"], ["backward", "backward"]]),
        omittedCaption(details.modules.omitted, "small row"),
    );
}
