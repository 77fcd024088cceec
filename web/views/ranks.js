// The ranks side by side.

function collectivesCard(details, rank) {
    const kernels = kernelsBy(
        ["name"],
        records(details.kernels).filter((row) => row.sort == "communication"),
    );
    const elements = (shapes) =>
        sum(
            shapes.match(/\[[\d, ]+\]/g) ?? [],
            (dims) => dims.match(/\d+/g)?.reduce((product, dim) => product * dim, 1),
        );
    const calls = records(details.shapes.rows.length ? details.shapes : details.ops)
        .filter((row) => /^(nccl|gloo|mpi):/.test(row.name))
        .map((row) => ({
            name: row.name,
            calls: row.calls,
            elements: elements(row.shapes ?? "") || null,
            total_us: row.device_us || row.cpu_us,
            where: row.device_us ? "GPU" : "host",
        }));
    const rows = [...kernels.map((row) => ({ ...row, where: "GPU" })), ...calls].map(
        (row) => ({ ...row, mean_us: row.total_us / row.calls }),
    );
    const columns = [
        ["Name", "name"],
        ["Timed on", "where"],
        ["Calls", "calls", count],
        ["Values in each", "elements", count],
        ["Total", "total_us", time],
        ["Mean", "mean_us", time],
    ];
    return rows.length > 0 &&
        card(`Collectives on rank ${rank.rank}`, sortable(rows, columns, "total_us").element);
}

function ranksView({ data, report, details, rank }) {
    if (report.ranks.length < 2) {
        return h(
            ".stack",
            empty(
                "This is one process. Record a distributed job with ",
                command("hotstep run -- torchrun …"),
                ", or give ",
                command("hotstep report"),
                " a folder with a trace for each rank.",
            ),
            details && collectivesCard(details, rank),
        );
    }
    const ranks = report.ranks,
        longest = most(ranks, (each) => each.steps?.mean_us),
        widest = most(ranks, (each) => each.devices[0]?.span_us);
    const rows = ranks.map((each) => {
        const device = each.devices[0];
        return {
            rank: each.rank,
            host: each.host,
            step_us: each.steps?.mean_us,
            peak: each.peak_rss_bytes,
            ...each.collectives,
            hidden_us: device && device.communication_us - device.exposed_communication_us,
            exposed_us: device?.exposed_communication_us,
            phases: each.steps &&
                PHASES.map(
                    (phase) => [
                        each.steps.phases[phase] * each.steps.mean_us / longest,
                        phase,
                        `${label(phase)} ${time(each.steps.phases[phase] * each.steps.mean_us)}`,
                    ],
                ),
            device: device &&
                deviceParts(device).map(([name, us, paint]) => [us / widest, paint, `${name} ${time(us)}`]),
        };
    });
    const bars = (title, key, names, spell) =>
        rows.some((row) => row[key]) &&
        card(
            title,
            h(
                ".scroll",
                h(
                    ".shares",
                    rows.map(
                        (row) => [
                            h("span", `Rank ${row.rank}`),
                            meter(row[key] ?? []),
                            h("span", spell(row)),
                            h("span"),
                        ],
                    ),
                ),
            ),
            legend(names.filter((_, i) => rows.some((row) => row[key]?.[i][0] >= 0.005))),
        );
    const device = ranks.find((each) => each.devices.length)?.devices[0];
    const columns = [
        ["Rank", "rank", String],
        ["Host", "host"],
        ["Mean step", "step_us", time],
        ["Came last", "came_last", count],
        ["Waited for others", "wait_us", time],
        ["Kept others waiting", "caused_wait_us", time],
        ["Exposed communication", "exposed_us", time],
        ["Hidden behind compute", "hidden_us", time],
        ["Peak memory", "peak", size],
    ];
    return h(
        ".stack",
        h(
            ".tiles",
            bars(
                "The mean step",
                "phases",
                PHASES.map((phase) => [label(phase), phase]),
                (row) => time(row.step_us),
            ),
            device &&
                bars(
                    "The GPU",
                    "device",
                    deviceParts(device).map(([name, , paint]) => [name, paint]),
                    (row) =>
                        row.device
                            ? `${
                                percent(
                                    sum(row.device.slice(0, 3), ([share]) => share) /
                                        sum(row.device, ([share]) => share),
                                )
                            } busy`
                            : "",
                ),
        ),
        card(
            null,
            sortable(rows, columns).element,
            omission(data.omitted_ranks, "rank"),
            data.details.length < ranks.length &&
                caption(
                    `The other views hold ${data.details.length} of the ranks. For another, report on its own file.`,
                ),
        ),
        collectivesCard(details, rank),
    );
}
