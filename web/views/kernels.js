// The Kernels view: GPU utilisation, and a table of kernels in three groupings.
//
// In the page's data, a row's `sort` is its kind, such as "copy" or "tensor cores". Its `rated_us` is the
// time of the calls for which the trace gave an occupancy.

// The mean of `key`, weighted by `rated_us`; null if no row has an occupancy.
function timeWeightedMean(rows, key) {
    const totalUs = sum(rows, (row) => row.rated_us);
    return totalUs ? sum(rows, (row) => row[key] * row.rated_us) / totalUs : null;
}

// Merges the rows that agree on all of `keys`.
function groupKernels(keys, rows) {
    const groups = new Map();
    for (const row of rows) {
        const groupKey = JSON.stringify(keys.map((key) => row[key]));
        getOrAdd(groups, groupKey, () => []).push(row);
    }
    return [...groups.values()].map((group) => ({
        ...Object.fromEntries(keys.map((key) => [key, group[0][key]])),
        sort: group[0].sort,
        calls: sum(group, (row) => row.calls),
        total_us: sum(group, (row) => row.total_us),
        min_us: Math.min(...group.map((row) => row.least_us)),
        max_us: maxOf(group, (row) => row.most_us),
        blocks_per_sm: timeWeightedMean(group, "blocks_per_sm"),
        occupancy: timeWeightedMean(group, "occupancy"),
    }));
}

function kernelTable(rows, keys, hiddenKeys = []) {
    const columns = [
        ["Name", "name"],
        ["Operator", "op"],
        ["Kind", "sort"],
        ["Grid", "grid"],
        ["Block", "block"],
        ["Registers", "registers", formatCount],
        ["Shared", "shared_bytes", formatBytes],
        ["Calls", "calls", formatCount],
        ["Total", "total_us", formatTime],
        ["Mean", "mean_us", formatTime],
        ["Min", "min_us", formatTime],
        ["Max", "max_us", formatTime],
        ["Blocks per SM", "blocks_per_sm", formatCount],
        ["Occupancy", "occupancy", formatPercent],
    ].filter(([, key]) => !hiddenKeys.includes(key));
    const groups = groupKernels(keys, rows).map((row) => ({ ...row, mean_us: row.total_us / row.calls }));
    return sortableTable(groups, columns, "total_us");
}

function utilisationFigures(rows, devices) {
    const spanUs = sum(devices, (device) => device.span_us);
    const busyUs = sum(devices, (device) => device.busy_us);
    const filledUs = sum(rows, (row) => row.filled * row.rated_us);
    const hasOccupancy = rows.some((row) => row.rated_us);
    const timeOfKind = (kind) => sum(rows, (row) => row.sort == kind ? row.total_us : 0);
    const tensorCoreUs = timeOfKind("tensor cores");
    const matmulUs = tensorCoreUs + timeOfKind("no tensor cores");
    return keyFigures([
        ["GPU busy", formatPercent(busyUs / spanUs)],
        ["multiprocessors in use (estimate)", hasOccupancy && formatPercent(Math.min(1, filledUs / spanUs))],
        ["occupancy (estimate)", formatPercent(timeWeightedMean(rows, "occupancy"))],
        [
            "matrix products on tensor cores, by kernel name",
            matmulUs > 0 && formatPercent(tensorCoreUs / matmulUs),
        ],
    ]);
}

function kernelsView({ details, rank }) {
    if (!details?.kernels.rows.length) {
        return emptyCard(
            "No GPU kernel was recorded. On a GPU, ",
            code("hotstep run"),
            " records them by itself; torch.profiler needs ",
            code("ProfilerActivity.CUDA"),
            ".",
        );
    }
    const rows = tableRows(details.kernels);
    const launchKeys = ["name", "grid", "block", "registers", "shared_bytes"];
    const options = [
        ["By kernel", () => kernelTable(rows, ["name"])],
        ["By kernel and operator", () => kernelTable(rows, ["name", "op"])],
        [
            "By launch",
            () => kernelTable(rows, launchKeys, ["sort", "min_us", "max_us"]),
            !rows.some((row) => row.grid) && "The trace gives no grids",
        ],
    ];
    return h(
        ".stack",
        utilisationFigures(rows, rank.devices),
        tableCard(options, omittedCaption(details.kernels.omitted, "short row")),
    );
}
