// The machine, as `hotstep run` sampled it.

function machineCharts(gauges, node) {
    const all = (key) => gauges.filter((gauge) => gauge.key == key), one = (key) => all(key)[0];
    const levels = (name, gauge, scale = 1) =>
        gauge && { name, points: gauge.peaks.map((peak, i) => [i * gauge.stretch_us, peak * scale]) };
    // A counter is sampled less often than its stretches may be, and its last stretch is only a part of one.
    const rates = (name, gauge, scale = 1) => {
        const group = gauge ? Math.ceil(1e6 / gauge.stretch_us) : 1, points = [];
        for (let i = group; i < gauge?.peaks.length - 1; i += group) {
            points.push([
                i * gauge.stretch_us,
                (gauge.peaks[i] - gauge.peaks[i - group]) * scale / (group * gauge.stretch_us / 1e6),
            ]);
        }
        return points.length > 1 && { name, points };
    };
    const gpus = (key, scale) => all(key).map((gauge) => levels(`GPU ${gauge.device}`, gauge, scale));
    const TICKS_IN_SECOND = 100;
    return [
        [
            "Cores in use",
            [
                rates("the job", one("job_cpu_ns"), 1e-9),
                rates("the whole machine", one("busy_ticks"), 1 / TICKS_IN_SECOND),
            ],
            precise,
            node.usable_cores,
        ],
        ["The job's resident memory", [levels("resident", one("job_bytes"))], size],
        ["GPU load", gpus("gpu_percent", 0.01), percent, 1],
        ["GPU memory", gpus("gpu_bytes"), size],
        ["GPU power, in watts", gpus("gpu_milliwatts", 1e-3), precise],
        [
            "The machine's disks and network, a second",
            ["read", "written", "received", "sent", "swapped"]
                .map((name) => rates(name, one(`${name}_bytes`)))
                .filter((each) => each && most(each.points, ([, rate]) => rate) > 1e4),
            size,
        ],
    ].map(([title, series, spellY, high]) =>
        series.some(Boolean) &&
        lineChart({ title, series: series.filter(Boolean), spellX: time, spellY, high: high ?? 0 })
    );
}

function systemView({ data, report }) {
    if (!data.gauges.some((gauges) => gauges.length)) {
        return empty(
            "The machine was not sampled. ",
            command("hotstep run train.py"),
            " does that from outside the job.",
        );
    }
    const holder = h(".stack");
    const chooser = choice(
        "Machine",
        data.gauges.map((_, i) => [report.nodes[i].host ?? `node ${i}`, i]),
        (i) => {
            const node = report.nodes[i];
            replace(
                holder,
                facts([
                    ["host", node.host],
                    [
                        "cores in use",
                        node.cores_used != null && `${node.cores_used.toFixed(1)} of ${node.usable_cores}`,
                    ],
                    ["memory", size(node.limit_bytes ?? node.memory_bytes)],
                    ["least available", size(node.least_available_bytes)],
                    ["held back by its quota", node.throttled_us > 0 && time(node.throttled_us)],
                ]),
                h(".tiles", machineCharts(data.gauges[i], node)),
            );
        },
    );
    return [
        data.gauges.length > 1 && h(".tools", chooser),
        holder,
        omission(report.nodes.length - data.gauges.length, "machine"),
    ];
}
