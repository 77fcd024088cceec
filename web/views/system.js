// The System view: the machine, as `hotstep run` sampled it. A gauge has one peak for each interval of
// `stretch_us`.

// A chart's series of a gauge's values, or undefined if there is no gauge.
function levelSeries(name, gauge, scale = 1) {
    return gauge && { name, points: gauge.peaks.map((peak, i) => [i * gauge.stretch_us, peak * scale]) };
}

// A chart's series of a counter's increase per second, or a falsy value if there are too few points.
// Intervals are grouped to at least a second, because a short one may hold no sample. The last interval is
// incomplete, and is left out.
function rateSeries(name, gauge, scale = 1) {
    if (!gauge) {
        return null;
    }
    const group = Math.ceil(1e6 / gauge.stretch_us);
    const groupSeconds = group * gauge.stretch_us / 1e6;
    const points = [];
    for (let i = group; i < gauge.peaks.length - 1; i += group) {
        const increase = gauge.peaks[i] - gauge.peaks[i - group];
        points.push([i * gauge.stretch_us, increase * scale / groupSeconds]);
    }
    return points.length > 1 && { name, points };
}

// A chart of those series that exist, or false if none does.
function gaugeChart(title, candidates, formatY, high) {
    const series = candidates.filter(Boolean);
    return series.length > 0 && lineChart({ title, series, formatX: formatTime, formatY, high: high ?? 0 });
}

function machineCharts(gauges, node) {
    const TICKS_PER_SECOND = 100; // Linux's USER_HZ.
    const MIN_BYTES_PER_SECOND = 1e4;
    const gaugeOf = (key) => gauges.find((gauge) => gauge.key == key);
    const gpuSeries = (key, scale) =>
        gauges.filter((gauge) => gauge.key == key).map((gauge) =>
            levelSeries(`GPU ${gauge.device}`, gauge, scale)
        );
    const cores = [
        rateSeries("the job", gaugeOf("job_cpu_ns"), 1e-9),
        rateSeries("the whole machine", gaugeOf("busy_ticks"), 1 / TICKS_PER_SECOND),
    ];
    const traffic = ["read", "written", "received", "sent", "swapped"]
        .map((name) => rateSeries(name, gaugeOf(`${name}_bytes`)))
        .filter((series) => series && maxOf(series.points, ([, rate]) => rate) > MIN_BYTES_PER_SECOND);
    return [
        gaugeChart("Cores in use", cores, formatReal, node.usable_cores),
        gaugeChart("The job's resident memory", [levelSeries("resident", gaugeOf("job_bytes"))], formatBytes),
        gaugeChart("GPU load", gpuSeries("gpu_percent", 0.01), formatPercent, 1),
        gaugeChart("GPU memory", gpuSeries("gpu_bytes"), formatBytes),
        gaugeChart("GPU power, in watts", gpuSeries("gpu_milliwatts", 1e-3), formatReal),
        gaugeChart("The machine's disks and network, a second", traffic, formatBytes),
    ];
}

function machineFigures(node) {
    return keyFigures([
        ["host", node.host],
        ["cores in use", node.cores_used != null && `${node.cores_used.toFixed(1)} of ${node.usable_cores}`],
        ["memory", formatBytes(node.limit_bytes ?? node.memory_bytes)],
        ["least available", formatBytes(node.least_available_bytes)],
        ["held back by its quota", node.throttled_us > 0 && formatTime(node.throttled_us)],
    ]);
}

function systemView({ data, report: { nodes } }) {
    if (!data.gauges.some((gauges) => gauges.length)) {
        return emptyCard(
            "The machine was not sampled. ",
            code("hotstep run train.py"),
            " does that from outside the job.",
        );
    }
    const container = h(".stack");
    const options = data.gauges.map((_, i) => [nodes[i].host ?? `node ${i}`, i]);
    const toggles = toggleGroup("Machine", options, (i) => {
        setChildren(
            container,
            machineFigures(nodes[i]),
            h(".tiles", machineCharts(data.gauges[i], nodes[i])),
        );
    });
    return [
        data.gauges.length > 1 && h(".tools", toggles),
        container,
        omittedCaption(nodes.length - data.gauges.length, "machine"),
    ];
}
