// The flame graph widget, for one profile or for the difference between two.

// What a node's width can stand for. `missing` explains a weight that was not recorded.
const WEIGHTS = {
    run: {
        name: "Whole run",
        format: formatTime,
        missing: "Only the report of a `hotstep run` has the whole run",
    },
    cpu: { name: "CPU time", format: formatTime, missing: "No operator or line was recorded" },
    device: { name: "Device time", format: formatTime, missing: "No GPU kernel was recorded" },
    memory: {
        name: "Memory",
        format: formatBytes,
        missing: "No allocation was recorded; torch.profiler needs profile_memory=True",
    },
};

// Turns a flame of the page's data into a tree, and returns its root. A node has its frame's fields,
// `parent`, `children`, `calls`, `isBackward`, and a total for each weight.
function parseFlame(flame) {
    const frames = flame.frames.map(parseFrame);
    const nodes = [];
    for (const [parentIndex, frameIndex, cpu, device, memory, calls, run] of flame.nodes) {
        const parent = nodes[parentIndex];
        const frame = frames[frameIndex] ?? parseFrame(["group", "all"]);
        const isBackward = frame.kind == "backward" || !!parent?.isBackward;
        const node = { ...frame, parent, children: [], cpu, device, memory, calls, run, isBackward };
        parent?.children.push(node);
        nodes.push(node);
    }
    return nodes[0];
}

const selfWeight = (node, weight) => Math.max(0, node[weight] - sum(node.children, (child) => child[weight]));
const hasWeight = (root) => Object.keys(WEIGHTS).some((weight) => root?.[weight] > 0);

// `colourOf(node, weight)` returns a CSS colour, and `describe(node, weight)` the lines of the node's
// tooltip.
function flameGraph(root, { colourOf, describe }) {
    const ROW_PX = 20, MIN_NODE_PX = 1.5, MIN_LABEL_PX = 28;
    const graph = h(".flame", {
        role: "application",
        "aria-label": "Flame graph. Arrow keys move, Enter zooms, and Escape zooms out.",
    });
    const readout = h(".readout", { role: "status" });
    const matchSummary = h("span.soft");
    const nodeOfElement = new WeakMap();
    let elementOfNode = new Map(); // Holds only the nodes that are drawn.
    let weight;
    let zoomed = root; // The node that spans the whole width.
    let selected = root; // The keyboard's cursor.
    let query = "";
    let widthPx = 0;

    const sortedChildren = (node) =>
        node.children.filter((child) => child[weight] > 0).sort((a, b) => b[weight] - a[weight]);
    const matches = (node) =>
        query && node.parent && `${node.title}\n${node.source}`.toLowerCase().includes(query);
    const matchingWeight = (node) => matches(node) ? node[weight] : sum(node.children, matchingWeight);
    const textOf = (node) => [node.title, node.source, ...describe(node, weight)].filter(Boolean).join("\n");

    // `left` and `width` are shares of the graph's width.
    function addElement(node, depth, left, width, className) {
        const label = node.source
            ? `${node.name}:${node.line}  ${node.source}`
            : node.title.replace("autograd::engine::evaluate_function: ", "");
        const style = {
            top: `${depth * ROW_PX}px`,
            left: `${left * 100}%`,
            width: `${width * 100}%`,
            background: colourOf(node, weight),
        };
        const selector = `div.${className}.${matches(node) ? "match" : ""}`;
        const element = h(selector, { style }, width * widthPx > MIN_LABEL_PX && label);
        nodeOfElement.set(element, node);
        elementOfNode.set(node, element);
    }

    // Returns the number of rows that the graph needs to show the subtree.
    function addSubtree(node, depth, left) {
        addElement(node, depth, left, node[weight] / zoomed[weight], "");
        let rows = depth + 1;
        for (const child of sortedChildren(node)) {
            const width = child[weight] / zoomed[weight];
            if (width * widthPx >= MIN_NODE_PX) {
                rows = Math.max(rows, addSubtree(child, depth + 1, left));
            }
            left += width;
        }
        return rows;
    }

    function draw() {
        const ancestors = [];
        for (let node = zoomed.parent; node; node = node.parent) {
            ancestors.unshift(node);
        }
        elementOfNode = new Map();
        ancestors.forEach((node, depth) => addElement(node, depth, 0, 1, "above"));
        const rows = addSubtree(zoomed, ancestors.length, 0);
        setChildren(graph, [...elementOfNode.values()]);
        graph.style.height = `${rows * ROW_PX}px`;
        setChildren(matchSummary, query && `${formatPercent(matchingWeight(root) / root[weight])} matches`);
        zoomOut.disabled = zoomed == root;
        select(elementOfNode.has(selected) ? selected : zoomed);
    }

    // Does nothing if `node` is undefined or not drawn.
    function select(node) {
        const element = elementOfNode.get(node);
        if (!element) {
            return;
        }
        elementOfNode.get(selected)?.classList.remove("chosen");
        selected = node;
        element.classList.add("chosen");
        setChildren(readout, textOf(node).replaceAll("\n", " · "));
        if (graph.matches(":focus-visible")) {
            element.scrollIntoView({ block: "nearest" });
        }
    }

    function selectSibling(offset) {
        const siblings = selected.parent ? sortedChildren(selected.parent) : [];
        select(siblings[siblings.indexOf(selected) + offset]);
    }

    function zoom(node) {
        zoomed = node;
        selected = node;
        draw();
    }

    const zoomOut = h("button", { onclick: () => zoom(root) }, "Zoom out");
    const weightOptions = Object.entries(WEIGHTS)
        .map(([key, { name, missing }]) => [name, key, root[key] > 0 ? null : missing]);
    const toggles = toggleGroup("Width", weightOptions, (key) => {
        weight = key;
        zoom(zoomed[key] > 0 ? zoomed : root);
    });
    const search = searchBox("Search", (text) => {
        query = text;
        draw();
    });
    graph.addEventListener("click", (event) => {
        if (nodeOfElement.has(event.target)) {
            zoom(nodeOfElement.get(event.target));
        }
    });
    addTooltip(graph, (event) => nodeOfElement.has(event.target) && textOf(nodeOfElement.get(event.target)));
    onKeys(graph, {
        ArrowUp: () => select(selected.parent),
        ArrowDown: () => select(sortedChildren(selected)[0]),
        ArrowLeft: () => selectSibling(-1),
        ArrowRight: () => selectSibling(1),
        Enter: () => zoom(selected),
        Escape: () => zoom(root),
    });
    onWidthChange(graph, (width) => {
        widthPx = width;
        draw();
    });
    return [h(".tools", toggles, zoomOut, matchSummary, search), h(".scroll", graph), readout];
}
