// The user's source, with what each line costs.

// The view that is on the page sets this.
let showLine;

// For each file, a map from line numbers to {source, cost}.
function filesOf(details, findings) {
    const files = new Map();
    const lineOf = (file, number) => {
        const lines = files.get(file) ?? files.set(file, new Map()).get(file);
        return lines.get(number) ?? lines.set(number, { rules: [] }).get(number);
    };
    for (const cost of records(details.lines)) {
        Object.assign(lineOf(cost.file, cost.line), { cost, source: cost.source || `${cost.function}()` });
    }
    for (const listing of details.listings) {
        listing.text.split("\n").forEach((source, i) =>
            lineOf(listing.file, listing.line + i).source = source
        );
    }
    for (const finding of findings) {
        for (const place of [finding, ...finding.related].filter((each) => each.file)) {
            const line = lineOf(place.file, place.line);
            line.source ??= place.source ?? "";
            line.rules.push(finding.rule);
        }
    }
    return files;
}

function sourceView({ details, report, isRun }) {
    if (!details?.lines.rows.length) {
        return empty(isRun ? NO_WINDOW : noFrames("Python frames"));
    }
    const files = filesOf(details, report.findings), costs = records(details.lines), holder = h(".scroll");
    const columns = [
        ["Runs", (cost) => cost.calls, count],
        ["CPU", (cost) => cost.cpu_us, time],
        ["Self CPU", (cost) => cost.self_cpu_us, time],
        ["GPU", (cost) => cost.device_us, time],
        ["Allocated", (cost) => cost.cpu_bytes + cost.device_bytes, size],
    ].filter(([, value]) => costs.some(value));
    const heat = (cost) => Math.max(cost.self_cpu_us / topCpu, cost.self_device_us / topDevice);
    const topCpu = most(costs, (cost) => cost.self_cpu_us) || 1,
        topDevice = most(costs, (cost) => cost.self_device_us) || 1;
    const hottest = costs.reduce((top, cost) => heat(cost) > heat(top) ? cost : top);

    function list(file, wanted) {
        const rows = [...files.get(file)]
            .sort(([a], [b]) => a - b)
            .map(([number, { source, cost, rules }], i, all) => [
                i > 0 && number > all[i - 1][0] + 1 &&
                h("tr.idle", h("td", { colspan: columns.length + 3 }, "\u00a0")),
                h(
                    `tr.${cost ? "heat" : "idle"}.${number == wanted ? "target" : ""}`,
                    { style: { "--heat": `${cost ? 45 * Math.sqrt(heat(cost)) : 0}%` } },
                    columns.map(([, value, spell]) => h("td", cost && value(cost) > 0 && spell(value(cost)))),
                    h("td.soft", `${number}`),
                    h("td.code", source),
                    h("td.flag", [...new Set(rules)].join(", ")),
                ),
            ]);
        picker.value = [...files.keys()].indexOf(file);
        replace(
            holder,
            h(
                "table.listing",
                h(
                    "thead",
                    h(
                        "tr",
                        columns.map(([heading]) => h("th", heading)),
                        h("th", "Line"),
                        h("th", { colspan: 2 }),
                    ),
                ),
                h("tbody", rows),
            ),
        );
        return holder.querySelector(".target");
    }

    const picker = h("select", {
        "aria-label": "File",
        onchange: () => list([...files.keys()][picker.value]),
    }, [...files.keys()].map((file, i) => h("option", { value: i }, file)));
    showLine = (file, number) => files.has(file) && list(file, number).scrollIntoView({ block: "center" });
    list(hottest.file);
    return card(
        null,
        h(
            ".tools",
            picker,
            h("button", { onclick: () => showLine(hottest.file, hottest.line) }, "Go to the hottest line"),
        ),
        holder,
        caption(
            "CPU includes what a line calls, and the backward work that it causes; Self CPU leaves out your other lines. ",
            !isRun &&
                [
                    "A trace has no source, and mostly gives each function's first line, not the one that ran; ",
                    command("hotstep run"),
                    " records both.",
                ],
        ),
        omission(details.lines.omitted, "cheap line"),
    );
}
