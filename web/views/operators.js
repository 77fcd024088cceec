// The Operators view: a table by operator, or by operator and input shapes.

function operatorsView({ details, isRun }) {
    if (!details?.ops.rows.length) {
        return emptyCard(isRun ? noWindowHint() : noOperatorsHint());
    }
    const columns = [
        ["Name", "name"],
        ["Input shapes", "shapes"],
        ["Share", "share", formatPercent],
        ["Calls", "calls", formatCount],
        ["Self CPU", "self_cpu_us", formatTime],
        ["CPU", "cpu_us", formatTime],
        ["Self GPU", "self_device_us", formatTime],
        ["GPU", "device_us", formatTime],
        ["Self memory", "self_cpu_bytes", formatBytes],
        ["Self GPU memory", "self_device_bytes", formatBytes],
        ["FLOP/s", "flops_per_s", formatMetric],
    ];

    function operatorTable(table) {
        const rows = tableRows(table).filter((row) => row.kind != "frame");
        const { element, filter } = sortableTable(rows, columns, "share");
        return { element: [element, omittedCaption(table.omitted, "cheap row")], filter };
    }

    const hasShapes = tableRows(details.shapes).some((row) => row.shapes);
    return tableCard(
        [
            ["By operator", () => operatorTable(details.ops)],
            [
                "By input shape",
                () => operatorTable(details.shapes),
                !hasShapes && "Give torch.profiler record_shapes=True",
            ],
        ],
        caption("Memory is allocations less frees. Search the flame graph for an operator's call stacks."),
    );
}
