// The Memory view: tensors over the profiled steps and at their peak, single allocations, and memory over the
// run.

// Which lines, modules or operators had allocated the bytes that were live at the peak.
function peakOwnersCard(memory) {
    const container = h("div");

    function show(owners) {
        const rows = owners.map((
            owner,
        ) => [owner.name ?? `${owner.file}:${owner.line}`, owner.bytes, "forward"]);
        if (memory.earlier_bytes > 0) {
            rows.push(["from before profiling", memory.earlier_bytes, "other"]);
        }
        setChildren(container, shareBars(rows, memory.peak_bytes || 1, formatBytes));
    }

    const options = [["By line", memory.by_line], ["By module", memory.by_module], [
        "By operator",
        memory.by_op,
    ]]
        .filter(([, owners]) => owners.length);
    show([]); // In case there are no options.
    return card(
        `Held at the peak of ${formatBytes(memory.peak_bytes)}`,
        h(".tools", toggleGroup("Holders", options, show)),
        container,
        memory.refused_bytes &&
            h("p.error", `It ran out on a request for ${formatBytes(memory.refused_bytes)}.`),
    );
}

function allocationTable(table, omittedNoun, columns) {
    const rows = tableRows(table).map((row) => ({
        ...row,
        name: row.name || "no operator",
        deviceName: row.device < 0 ? "CPU" : `GPU ${row.device}`,
        location: row.file && `${row.file}:${row.line}`,
    }));
    const { element, filter } = sortableTable(
        rows,
        [["Operator", "name"], ["On", "deviceName"], ...columns],
        "bytes",
    );
    return { element: [element, omittedCaption(table.omitted, omittedNoun)], filter };
}

function allocationsCard({ makers: byOperator, blocks: singles }) {
    const operatorColumns = [
        ["Allocations", "blocks", formatCount],
        ["Allocated", "bytes", formatBytes],
        ["Largest", "largest_bytes", formatBytes],
        ["Not freed", "unfreed_blocks", formatCount],
        ["Size not freed", "unfreed_bytes", formatBytes],
    ];
    const singleColumns = [
        ["Line", "location"],
        ["Size", "bytes", formatBytes],
        ["Made at", "at_us", formatTime],
        ["Lived for", "lived_us", (us) => us == null ? "not freed" : formatTime(us)],
    ];
    return tableCard(
        [
            ["Allocations by operator", () => allocationTable(byOperator, "small row", operatorColumns)],
            ["Single allocations", () => allocationTable(singles, "smaller allocation", singleColumns)],
        ],
        caption(
            "Times count from the first allocation or free. " +
                "What is not freed was still there when profiling stopped.",
        ),
    );
}

// One device's tensor memory over time, beside the owners of its peak.
function tensorTiles(curve, memory, isRun) {
    const device = memory.device == null ? "the CPU" : `GPU ${memory.device}`;
    const points = curve.bytes.map((bytes, i) => [i * curve.span_us / curve.bytes.length, bytes]);
    const timeChart = lineChart({
        title: `Tensors on ${device}${isRun ? ", in the profiled steps" : ""}`,
        formatX: formatTime,
        formatY: formatBytes,
        height: 220,
        series: [{ name: "held", points }],
    });
    return h(".tiles", timeChart, peakOwnersCard(memory));
}

function memoryView({ details, rank, isRun }) {
    const tensors = (details?.tensors ?? [])
        .map((curve, i) => [curve, rank.memory[i]])
        .sort(([, a], [, b]) => b.peak_bytes - a.peak_bytes)
        .map(([curve, memory]) => tensorTiles(curve, memory, isRun));
    const hint = isRun
        ? "No tensor was allocated in a profiled step."
        : ["No allocation was recorded. Give torch.profiler ", code("profile_memory=True"), "."];
    const runSeries = [{ name: "heap", points: details?.heap }, {
        name: "GPU tensors",
        points: details?.device_heap,
    }]
        .filter(({ points }) => points?.length > 1);
    return h(
        ".stack",
        tensors.length ? tensors : emptyCard(hint),
        details?.makers.rows.length > 0 && allocationsCard(details),
        runSeries.length > 0 && lineChart({
            title: "In use at the end of each step, over the run",
            series: runSeries,
            formatX: formatCount,
            formatY: formatBytes,
            xPrefix: "Step ",
        }),
    );
}
