// The flame graph, for one profile or for the difference between two.

const WEIGHTS = {
    cpu: { name: "CPU time", spell: time, lacking: "No operator or line was recorded" },
    device: { name: "Device time", spell: time, lacking: "No GPU kernel was recorded" },
    memory: {
        name: "Memory",
        spell: size,
        lacking: "No allocation was recorded; torch.profiler needs profile_memory=True",
    },
};

// Gives the root. A node has its frame's fields, `parent`, `children`, `calls`, and a total for each weight.
function treeOf(flame) {
    const frames = flame.frames.map(frameOf), nodes = [];
    for (const [above, frame, cpu, device, memory, calls] of flame.nodes) {
        const parent = nodes[above],
            node = {
                ...frames[frame] ?? frameOf(["group", "all"]),
                parent,
                children: [],
                cpu,
                device,
                memory,
                calls,
            };
        node.isBackward = node.kind == "backward" || !!parent?.isBackward;
        parent?.children.push(node);
        nodes.push(node);
    }
    return nodes[0];
}

const ownPart = (node, weight) => Math.max(0, node[weight] - sum(node.children, (child) => child[weight]));

// `paint(node, weight)` gives a colour, and `describe(node, weight)` some lines of text.
function flameGraph(root, { paint, describe }) {
    const ROW = 20, NARROWEST = 1.5;
    const graph = h(".flame", {
        role: "application",
        "aria-label": "Flame graph. Arrow keys move, Enter zooms, and Escape zooms out.",
    });
    const readout = h(".readout", { role: "status" }), found = h("span.soft");
    const nodeOf = new WeakMap();
    let weight, zoomed = root, chosen = root, query = "", elements = new Map();

    const children = (node) =>
        node.children.filter((child) => child[weight] > 0).sort((a, b) => b[weight] - a[weight]);
    const matches = (node) =>
        query && node.parent && `${node.title}\n${node.source}`.toLowerCase().includes(query);
    const matching = (node) => matches(node) ? node[weight] : sum(node.children, matching);
    const text = (node) => [node.title, node.source, ...describe(node, weight)].filter(Boolean).join("\n");

    function place(node, depth, left, width, mark) {
        const name = node.source
            ? `${node.name}:${node.line}  ${node.source}`
            : node.title.replace("autograd::engine::evaluate_function: ", "");
        const style = {
            top: `${depth * ROW}px`,
            left: `${left * 100}%`,
            width: `${width * 100}%`,
            background: paint(node, weight),
        };
        const element = h(
            `div.${mark}.${matches(node) ? "match" : ""}`,
            { style },
            width * pixels > 28 && name,
        );
        nodeOf.set(element, node);
        elements.set(node, element);
    }

    let pixels = 0;
    function draw() {
        const above = [];
        for (let node = zoomed.parent; node; node = node.parent) {
            above.unshift(node);
        }
        let rows = 0;
        const descend = (node, depth, left) => {
            place(node, depth, left, node[weight] / zoomed[weight], "");
            rows = Math.max(rows, depth + 1);
            for (const child of children(node)) {
                if (child[weight] / zoomed[weight] * pixels >= NARROWEST) {
                    descend(child, depth + 1, left);
                }
                left += child[weight] / zoomed[weight];
            }
        };
        elements = new Map();
        above.forEach((node, depth) => place(node, depth, 0, 1, "above"));
        descend(zoomed, above.length, 0);
        replace(graph, [...elements.values()]).style.height = `${rows * ROW}px`;
        replace(found, query && `${percent(matching(root) / root[weight])} matches`);
        reset.disabled = zoomed == root;
        choose(elements.has(chosen) ? chosen : zoomed);
    }

    function choose(node) {
        if (!elements.has(node)) {
            return;
        }
        elements.get(chosen)?.classList.remove("chosen");
        elements.get(chosen = node).classList.add("chosen");
        replace(readout, text(node).replaceAll("\n", " · "));
        if (graph.matches(":focus-visible")) {
            elements.get(node).scrollIntoView({ block: "nearest" });
        }
    }

    function zoom(node) {
        zoomed = chosen = node;
        draw();
    }

    const beside = (by) => () => {
        const siblings = chosen.parent ? children(chosen.parent) : [];
        choose(siblings[siblings.indexOf(chosen) + by]);
    };
    const reset = h("button", { onclick: () => zoom(root) }, "Zoom out");
    const chooser = choice(
        "Width",
        Object.keys(WEIGHTS).map((key) => [WEIGHTS[key].name, key, !(root[key] > 0) && WEIGHTS[key].lacking]),
        (key) => {
            weight = key;
            zoom(zoomed[key] > 0 ? zoomed : root);
        },
    );
    const search = searchBox("Search", (wanted) => {
        query = wanted;
        draw();
    });
    graph.addEventListener("click", (event) => nodeOf.has(event.target) && zoom(nodeOf.get(event.target)));
    withTip(graph, (event) => nodeOf.has(event.target) && text(nodeOf.get(event.target)));
    onKeys(graph, {
        ArrowUp: () => choose(chosen.parent),
        ArrowDown: () => choose(children(chosen)[0]),
        ArrowLeft: beside(-1),
        ArrowRight: beside(1),
        Enter: () => zoom(chosen),
        Escape: () => zoom(root),
    });
    whenSized(graph, (width) => {
        pixels = width;
        draw();
    });
    return [h(".tools", chooser, reset, found, search), h(".scroll", graph), readout];
}

const hasWeight = (root) => Object.keys(WEIGHTS).some((key) => root?.[key] > 0);
