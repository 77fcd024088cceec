// Operators and kernels.

function operatorsView({ details, isRun }) {
    if (!details?.ops.rows.length) {
        return empty(
            isRun
                ? NO_WINDOW
                : ["This trace has no operators. Give torch.profiler ", command("ProfilerActivity.CPU"), "."],
        );
    }
    const columns = [
        ["Name", "name"],
        ["Input shapes", "shapes"],
        ["Calls", "calls", count],
        ["Self CPU", "self_cpu_us", time],
        ["CPU", "cpu_us", time],
        ["Self GPU", "self_device_us", time],
        ["GPU", "device_us", time],
        ["Self memory", "self_cpu_bytes", size],
        ["Self GPU memory", "self_device_bytes", size],
        ["FLOP/s", "flops_per_s", metric],
    ];
    const option = (table) => () => {
        const rows = records(table).filter((row) => row.kind != "frame"),
            made = sortable(rows, columns, details.kernels.rows.length ? "self_device_us" : "self_cpu_us");
        return { ...made, element: [made.element, omission(table.omitted, "cheap row")] };
    };
    const hasShapes = records(details.shapes).some((row) => row.shapes);
    return tableCard(
        [
            ["By operator", option(details.ops)],
            [
                "By input shape",
                option(details.shapes),
                !hasShapes && "Give torch.profiler record_shapes=True",
            ],
        ],
        caption("Memory is allocations less frees. Search the flame graph for an operator's call stacks."),
    );
}

// Of the rows that have it, weighted by their time.
const ratedMean = (rows, key) =>
    sum(rows, (row) => row.rated_us)
        ? sum(rows, (row) => row[key] * row.rated_us) / sum(rows, (row) => row.rated_us)
        : null;

function kernelsBy(keys, rows) {
    const groups = new Map();
    for (const row of rows) {
        const alike = JSON.stringify(keys.map((key) => row[key]));
        groups.get(alike)?.push(row) ?? groups.set(alike, [row]);
    }
    return [...groups.values()].map((group) => ({
        ...Object.fromEntries(keys.map((key) => [key, group[0][key]])),
        sort: group[0].sort,
        calls: sum(group, (row) => row.calls),
        total_us: sum(group, (row) => row.total_us),
        least_us: Math.min(...group.map((row) => row.least_us)),
        most_us: most(group, (row) => row.most_us),
        blocks_per_sm: ratedMean(group, "blocks_per_sm"),
        occupancy: ratedMean(group, "occupancy"),
    }));
}

function kernelsView({ details, rank }) {
    if (!details?.kernels.rows.length) {
        return empty(
            "No GPU kernel was recorded. On a GPU, ",
            command("hotstep run"),
            " records them by itself; torch.profiler needs ",
            command("ProfilerActivity.CUDA"),
            ".",
        );
    }
    const rows = records(details.kernels), span = sum(rank.devices, (device) => device.span_us);
    const columns = [
        ["Name", "name"],
        ["Operator", "op"],
        ["Kind", "sort"],
        ["Grid", "grid"],
        ["Block", "block"],
        ["Registers", "registers", count],
        ["Shared", "shared_bytes", size],
        ["Calls", "calls", count],
        ["Total", "total_us", time],
        ["Mean", "mean_us", time],
        ["Min", "least_us", time],
        ["Max", "most_us", time],
        ["Blocks per SM", "blocks_per_sm", count],
        ["Occupancy", "occupancy", percent],
    ];
    const launch = ["grid", "block", "registers", "shared_bytes"];
    const option = (keys, unwanted = []) => () =>
        sortable(
            kernelsBy(keys, rows).map((row) => ({ ...row, mean_us: row.total_us / row.calls })),
            columns.filter(([, key]) => !unwanted.includes(key)),
            "total_us",
        );
    const timeOf = (sort) => sum(rows, (row) => row.sort == sort ? row.total_us : 0),
        products = timeOf("tensor cores") + timeOf("no tensor cores");
    const isRated = rows.some((row) => row.rated_us);
    return h(
        ".stack",
        facts([
            ["GPU busy", percent(sum(rank.devices, (device) => device.busy_us) / span)],
            [
                "multiprocessors in use (estimate)",
                isRated && percent(Math.min(1, sum(rows, (row) => row.filled * row.rated_us) / span)),
            ],
            ["occupancy (estimate)", percent(ratedMean(rows, "occupancy"))],
            [
                "matrix products on tensor cores, by kernel name",
                products > 0 && percent(timeOf("tensor cores") / products),
            ],
        ]),
        tableCard(
            [
                ["By kernel", option(["name"])],
                ["By kernel and operator", option(["name", "op"])],
                [
                    "By launch",
                    option(["name", ...launch], ["sort", "least_us", "most_us"]),
                    !rows.some((row) => row.grid) && "The trace gives no grids",
                ],
            ],
            omission(details.kernels.omitted, "short row"),
        ),
    );
}
