// The Flame graph view of a report.

const FRAME_LEGEND = [
    ["your code", "line"],
    ["library", "library"],
    ["module", "module"],
    ["operator", "op"],
    ["backward", "backward-op"],
    ["named range", "range"],
    ["GPU kernel", "kernel"],
];

// page.css has a colour for each kind of frame, and another for operators in the backward pass.
function frameColour(node) {
    const isBackwardOp = node.isBackward && ["op", "backward"].includes(node.kind);
    return cssColour(isBackwardOp ? "backward-op" : node.kind);
}

function flameView({ details, isRun }) {
    const root = details && parseFlame(details.flame);
    if (!hasWeight(root)) {
        return emptyCard(isRun ? noWindowHint() : noOperatorsHint());
    }
    function describe(node, weight) {
        const { format } = WEIGHTS[weight];
        return [
            `${format(node[weight])}, ${(100 * node[weight] / root[weight]).toFixed(1)}% of all`,
            `self ${format(selfWeight(node, weight))}`,
            node.calls > 0 && plural(node.calls, "call"),
        ];
    }
    return card(
        null,
        flameGraph(root, { colourOf: frameColour, describe }),
        legend(FRAME_LEGEND),
        isRun &&
            caption(
                "The other widths are of the profiled steps alone, with backward work under the line that caused it.",
            ),
        omittedCaption(details.flame.omitted, "narrow frame", "merged into the frames above"),
    );
}
