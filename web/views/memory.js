// Memory over the run, over the profiled steps, and at its peak.

function holdersCard(memory) {
    const holder = h("div"), name = (each) => each.name ?? `${each.file}:${each.line}`;
    const options = [["By line", memory.by_line], ["By module", memory.by_module], [
        "By operator",
        memory.by_op,
    ]].filter(
        ([, list]) => list.length,
    );
    const show = (list) => {
        const rows = list.map((each) => [name(each), each.bytes, "forward"]);
        if (memory.earlier_bytes > 0) {
            rows.push(["from before profiling", memory.earlier_bytes, "other"]);
        }
        replace(holder, shares(rows, memory.peak_bytes || 1, size));
    };
    show([]);
    return card(
        `Held at the peak of ${size(memory.peak_bytes)}`,
        h(".tools", choice("Holders", options, show)),
        holder,
        memory.refused_bytes && h("p.error", `It ran out on a request for ${size(memory.refused_bytes)}.`),
    );
}

function allocationsCard({ makers, blocks }) {
    const option = (table, noun, columns) => () => {
        const rows = records(table).map((row) => ({
            ...row,
            name: row.name || "no operator",
            on: row.device < 0 ? "CPU" : `GPU ${row.device}`,
            place: row.file && `${row.file}:${row.line}`,
        }));
        const made = sortable(rows, [["Operator", "name"], ["On", "on"], ...columns], "bytes");
        return { ...made, element: [made.element, omission(table.omitted, noun)] };
    };
    const sums = [
        ["Allocations", "blocks", count],
        ["Allocated", "bytes", size],
        ["Largest", "largest_bytes", size],
        ["Not freed", "unfreed_blocks", count],
        ["Size not freed", "unfreed_bytes", size],
    ];
    const singles = [
        ["Line", "place"],
        ["Size", "bytes", size],
        ["Made at", "at_us", time],
        ["Lived for", "lived_us", (us) => us == null ? "not freed" : time(us)],
    ];
    return tableCard(
        [
            ["Allocations by operator", option(makers, "small row", sums)],
            ["Single allocations", option(blocks, "smaller allocation", singles)],
        ],
        caption(
            "Times count from the first allocation or free. What is not freed was still there when profiling stopped.",
        ),
    );
}

function memoryView({ details, rank, isRun }) {
    const overRun = [["heap", details?.heap], ["GPU tensors", details?.device_heap]]
        .filter(([, points]) => points?.length > 1)
        .map(([name, points]) => ({ name, points }));
    const tensors = (details?.tensors ?? [])
        .map((curve, i) => [curve, rank.memory[i]])
        .sort(([, a], [, b]) => b.peak_bytes - a.peak_bytes)
        .map(([curve, memory]) =>
            h(
                ".tiles",
                lineChart({
                    title: `Tensors on ${memory.device == null ? "the CPU" : `GPU ${memory.device}`}${
                        isRun ? ", in the profiled steps" : ""
                    }`,
                    spellX: time,
                    spellY: size,
                    height: 220,
                    series: [{
                        name: "held",
                        points: curve.bytes.map((
                            bytes,
                            i,
                        ) => [i * curve.span_us / curve.bytes.length, bytes]),
                    }],
                }),
                holdersCard(memory),
            )
        );
    return h(
        ".stack",
        tensors.length ? tensors : empty(
            isRun ? "No tensor was allocated in a profiled step." : [
                "No allocation was recorded. Give torch.profiler ",
                command("profile_memory=True"),
                ".",
            ],
        ),
        details?.makers.rows.length > 0 && allocationsCard(details),
        overRun.length > 0 && lineChart({
            title: "In use at the end of each step, over the run",
            series: overRun,
            spellX: count,
            spellY: size,
            unit: "Step ",
        }),
    );
}
