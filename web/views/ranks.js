// The Ranks view: the ranks side by side, and the selected rank's collectives.

// The total number of elements in the tensors of a text of shapes, such as "[[4, 8], [16]]".
function countElements(shapes) {
    const product = (shape) => shape.match(/\d+/g)?.reduce((total, dim) => total * dim, 1);
    return sum(shapes.match(/\[[\d, ]+\]/g) ?? [], product);
}

// Lists the communication kernels, and the operators that start collectives.
function collectivesCard(details, rank) {
    const communication = tableRows(details.kernels).filter((row) => row.sort == "communication");
    const kernels = groupKernels(["name"], communication).map((row) => ({ ...row, timedOn: "GPU" }));
    const operators = tableRows(details.shapes.rows.length ? details.shapes : details.ops)
        .filter((row) => /^(nccl|gloo|mpi):/.test(row.name))
        .map((row) => ({
            name: row.name,
            calls: row.calls,
            elements: countElements(row.shapes ?? "") || null,
            total_us: row.device_us || row.cpu_us,
            timedOn: row.device_us ? "GPU" : "host",
        }));
    const rows = [...kernels, ...operators].map((row) => ({ ...row, mean_us: row.total_us / row.calls }));
    const columns = [
        ["Name", "name"],
        ["Timed on", "timedOn"],
        ["Calls", "calls", formatCount],
        ["Values in each", "elements", formatCount],
        ["Total", "total_us", formatTime],
        ["Mean", "mean_us", formatTime],
    ];
    return rows.length > 0 &&
        card(`Collectives on rank ${rank.rank}`, sortableTable(rows, columns, "total_us").element);
}

// A stacked bar for each rank. Bars are { rank, parts, text }, with `parts` as for meter, or undefined if the
// rank has no data. `categories` are the legend's items, in the order of the parts.
function rankBarsCard(title, bars, categories) {
    const cells = (
        { rank, parts, text },
    ) => [h("span", `Rank ${rank}`), meter(parts ?? []), h("span", text), h("span")];
    const isVisible = (_, i) => bars.some(({ parts }) => parts?.[i][0] >= MIN_BAR_SHARE);
    return card(title, h(".scroll", h(".shares", bars.map(cells))), legend(categories.filter(isVisible)));
}

function rankStepsCard(ranks) {
    if (!ranks.some((rank) => rank.steps)) {
        return null;
    }
    const longestUs = maxOf(ranks, (rank) => rank.steps?.mean_us);
    const bars = ranks.map(({ rank, steps }) => {
        const part = (phase) => {
            const us = steps.phases[phase] * steps.mean_us;
            return [us / longestUs, phase, `${phaseLabel(phase)} ${formatTime(us)}`];
        };
        return { rank, parts: steps ? PHASES.map(part) : undefined, text: formatTime(steps?.mean_us) };
    });
    return rankBarsCard("The mean step", bars, PHASES.map((phase) => [phaseLabel(phase), phase]));
}

// Shows each rank's first GPU.
function rankDevicesCard(ranks) {
    const anyDevice = ranks.find((rank) => rank.devices.length)?.devices[0];
    if (!anyDevice) {
        return null;
    }
    const longestUs = maxOf(ranks, (rank) => rank.devices[0]?.span_us);
    const totalShare = (parts) => sum(parts, ([share]) => share);
    const bars = ranks.map(({ rank, devices: [device] }) => {
        if (!device) {
            return { rank };
        }
        const parts = deviceBreakdown(device)
            .map(([name, us, colour]) => [us / longestUs, colour, `${name} ${formatTime(us)}`]);
        const busy = totalShare(parts.slice(0, BUSY_CATEGORIES)) / totalShare(parts);
        return { rank, parts, text: `${formatPercent(busy)} busy` };
    });
    return rankBarsCard(
        "The GPU",
        bars,
        deviceBreakdown(anyDevice).map(([name, , colour]) => [name, colour]),
    );
}

function rankTable(ranks) {
    const rows = ranks.map(({ rank, host, steps, peak_rss_bytes, collectives, devices: [device] }) => ({
        rank,
        host,
        step_us: steps?.mean_us,
        peak_rss_bytes,
        ...collectives,
        hidden_us: device && device.communication_us - device.exposed_communication_us,
        exposed_us: device?.exposed_communication_us,
    }));
    const columns = [
        ["Rank", "rank", String],
        ["Host", "host"],
        ["Mean step", "step_us", formatTime],
        ["Came last", "came_last", formatCount],
        ["Waited for others", "wait_us", formatTime],
        ["Kept others waiting", "caused_wait_us", formatTime],
        ["Exposed communication", "exposed_us", formatTime],
        ["Hidden behind compute", "hidden_us", formatTime],
        ["Peak memory", "peak_rss_bytes", formatBytes],
    ];
    return sortableTable(rows, columns).element;
}

function ranksView({ data, report: { ranks }, details, rank }) {
    if (ranks.length < 2) {
        return h(
            ".stack",
            emptyCard(
                "This is one process. Record a distributed job with ",
                code("hotstep run -- torchrun …"),
                ", or give ",
                code("hotstep report"),
                " a folder with a trace for each rank.",
            ),
            details && collectivesCard(details, rank),
        );
    }
    const detailed = data.details.length;
    return h(
        ".stack",
        h(".tiles", rankStepsCard(ranks), rankDevicesCard(ranks)),
        card(
            null,
            rankTable(ranks),
            omittedCaption(data.omitted_ranks, "rank"),
            detailed < ranks.length &&
                caption(
                    `The other views hold ${detailed} of the ranks. For another, report on its own file.`,
                ),
        ),
        collectivesCard(details, rank),
    );
}
