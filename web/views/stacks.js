// The flame graph, and the module tree.

const NO_WINDOW = [
    "No window was recorded. Leave out ",
    command("--no-window"),
    "; for a very short run, give ",
    command("--window 0:1"),
    ".",
];
const noFrames = (what) => [
    `This trace has no ${what}. Record with `,
    command("hotstep run train.py"),
    ", or give torch.profiler ",
    command("with_stack=True"),
    ".",
];
const FRAME_LEGEND = [
    ["your code", "line"],
    ["module", "module"],
    ["operator", "op"],
    ["backward", "learning"],
    ["named range", "range"],
    ["GPU kernel", "kernel"],
];

function flameView({ details, isRun }) {
    const root = details && treeOf(details.flame);
    if (!hasWeight(root)) {
        return empty(
            isRun
                ? NO_WINDOW
                : ["This trace has no operators. Give torch.profiler ", command("ProfilerActivity.CPU"), "."],
        );
    }
    const paint = (node) =>
        colour(node.isBackward && ["op", "backward"].includes(node.kind) ? "learning" : node.kind);
    const describe = (node, weight) => {
        const spell = WEIGHTS[weight].spell;
        return [
            `${spell(node[weight])}, ${(100 * node[weight] / root[weight]).toFixed(1)}% of all`,
            `self ${spell(ownPart(node, weight))}`,
            node.calls > 0 && plural(node.calls, "call"),
        ];
    };
    return card(
        null,
        flameGraph(root, { paint, describe }),
        legend(FRAME_LEGEND),
        omission(details.flame.omitted, "narrow frame", "merged into the frames above"),
    );
}

function modulesView({ details, isRun }) {
    const root = details && treeOf(details.modules), MOST_OPEN = 24;
    if (!root?.children.length) {
        return empty(
            !isRun
                ? noFrames("modules")
                : hasWeight(details && treeOf(details.flame))
                ? "No nn.Module was called in the profiled steps, or only inside compiled code."
                : NO_WINDOW,
        );
    }
    const backward = (node, weight) =>
        node.kind == "backward" ? node[weight] : sum(node.children, (child) => backward(child, weight));
    const weights = ["cpu", "device"].filter((weight) => root[weight] > 0), main = weights.at(-1) ?? "cpu";
    const inner = (node) =>
        node.children.filter((child) => child.kind == "module").sort((a, b) => b[main] - a[main]);
    const open = new Set(), body = h("tbody");
    for (
        let level = inner(root), rows = level.length;
        level.length && (!open.size || rows + sum(level, (node) => inner(node).length) <= MOST_OPEN);
        level = level.flatMap(inner)
    ) {
        level.forEach((node) => open.add(node));
        rows += sum(level, (node) => inner(node).length);
    }
    const top = most(root.children, (node) => node[main]) || 1;

    function row(node, depth) {
        const toggle = h("button.twig", {
            "aria-label": node.name,
            "aria-expanded": `${open.has(node)}`,
            style: { visibility: inner(node).length ? "visible" : "hidden" },
        }, open.has(node) ? "▾" : "▸");
        const element = h(
            "tr",
            h(
                "td.text.wide",
                { title: node.title, style: { "padding-left": `${depth * 16}px` } },
                toggle,
                h("span.code", node.name),
                node.file != node.name && h("span.soft", ` ${node.file}`),
            ),
            h(
                "td",
                { style: { width: "22%" } },
                meter([
                    [(node[main] - backward(node, main)) / top, "forward"],
                    [backward(node, main) / top, "backward"],
                ]),
            ),
            h("td", count(node.calls)),
            weights.map(
                (weight) => [
                    h("td", time(node[weight] - backward(node, weight))),
                    h("td", time(backward(node, weight))),
                ],
            ),
            root.memory > 0 && h("td", size(node.memory)),
        );
        toggle.onclick = () => {
            const position = element.sectionRowIndex;
            open.delete(node) || open.add(node);
            draw().rows[position].querySelector("button").focus();
        };
        return [element, open.has(node) && inner(node).map((child) => row(child, depth + 1))];
    }

    const draw = () => replace(body, inner(root).map((node) => row(node, 0)));
    const headings = [
        "",
        "Calls",
        weights.map((weight) =>
            ["forward", "backward"].map((pass) => `${weight == "cpu" ? "CPU" : "GPU"} ${pass}`)
        ),
        root.memory > 0 ? "Allocated" : [],
    ];
    return card(
        null,
        h(
            ".scroll",
            h(
                "table",
                h(
                    "thead",
                    h(
                        "tr",
                        h("th.text", "Module"),
                        headings.flat(2).map((heading) => h("th", heading)),
                    ),
                ),
                draw(),
            ),
        ),
        legend([["forward", "forward"], ["backward", "backward"]]),
        omission(details.modules.omitted, "small row"),
    );
}
