// The Source view: the user's source, with what each line costs.

// Scrolls to (file, line number) in the Source view. sourceView sets it each time that it draws.
let showSourceLine;

// Returns a map from each file to a map from line numbers to { source, cost, rules }. `cost` is the line's
// row in the table of lines, if it has one, and `rules` names the findings that point at the line.
function collectLines(details, findings) {
    const files = new Map();
    function lineAt(file, number) {
        const lines = getOrAdd(files, file, () => new Map());
        return getOrAdd(lines, number, () => ({ rules: [] }));
    }
    for (const cost of tableRows(details.lines)) {
        const line = lineAt(cost.file, cost.line);
        line.cost = cost;
        line.source = cost.source || `${cost.function}()`;
    }
    for (const listing of details.listings) {
        listing.text.split("\n").forEach((source, i) => {
            lineAt(listing.file, listing.line + i).source = source;
        });
    }
    for (const finding of findings) {
        for (const location of [finding, ...finding.related].filter((each) => each.file)) {
            const line = lineAt(location.file, location.line);
            line.source ??= location.source ?? "";
            line.rules.push(finding.rule);
        }
    }
    return files;
}

function sourceView({ details, report, isRun }) {
    if (!details?.lines.rows.length) {
        return emptyCard(isRun ? noLinesHint() : noFramesHint("Python frames"));
    }
    const files = collectLines(details, report.findings);
    const fileNames = [...files.keys()];
    const costs = tableRows(details.lines);
    const container = h(".scroll");
    const columns = [
        ["Share", (cost) => cost.share, formatPercent],
        ["Time", (cost) => cost.run_us, formatTime],
        ["With callees", (cost) => cost.total_run_us, formatTime],
        ["In a worker", (cost) => cost.worker_us, formatTime],
        [isRun ? "Profiled runs" : "Runs", (cost) => cost.calls, formatCount],
        ["Allocated", (cost) => cost.cpu_bytes + cost.device_bytes, formatBytes],
    ].filter(([, value]) => costs.some(value));

    // A line's heat, from 0 to 1, is its time relative to the costliest line's.
    const ownUs = (cost) => Math.max(cost.run_us, cost.worker_us);
    const maxUs = maxOf(costs, ownUs) || 1;
    const heat = (cost) => ownUs(cost) / maxUs;
    const hottest = costs.reduce((best, cost) => heat(cost) > heat(best) ? cost : best);

    const lineRow = (number, { source, cost, rules }, isTarget) =>
        h(
            `tr.${cost ? "heat" : "idle"}.${isTarget ? "target" : ""}`,
            { style: { "--heat": `${cost ? 45 * Math.sqrt(heat(cost)) : 0}%` } },
            columns.map(([, value, format]) => h("td", cost && value(cost) > 0 && format(value(cost)))),
            h("td.soft", `${number}`),
            h("td.code", source),
            h("td.flag", [...new Set(rules)].join(", ")),
        );
    const gapRow = () => h("tr.idle", h("td", { colspan: columns.length + 3 }, "\u00a0"));

    // Lists the file's known lines, and outlines line `target` if that is given.
    function showFile(file, target) {
        const lines = [...files.get(file)].sort(([a], [b]) => a - b);
        const rows = lines.map(([number, line], i) => {
            const followsGap = i > 0 && number > lines[i - 1][0] + 1;
            return [followsGap && gapRow(), lineRow(number, line, number == target)];
        });
        const headings = [
            columns.map(([heading]) => h("th", heading)),
            h("th", "Line"),
            h("th", { colspan: 2 }),
        ];
        picker.value = fileNames.indexOf(file);
        setChildren(container, h("table.listing", h("thead", h("tr", headings)), h("tbody", rows)));
    }

    const picker = h(
        "select",
        { "aria-label": "File", onchange: () => showFile(fileNames[picker.value]) },
        fileNames.map((file, i) => h("option", { value: i }, file)),
    );
    showSourceLine = (file, number) => {
        if (files.has(file)) {
            showFile(file, number);
            container.querySelector(".target").scrollIntoView({ block: "center" });
        }
    };
    showFile(hottest.file);
    const showHottest = () => showSourceLine(hottest.file, hottest.line);
    return card(
        null,
        h(".tools", picker, h("button", { onclick: showHottest }, "Go to the hottest line")),
        container,
        caption(
            `Shares are of the whole ${
                isRun ? "run" : "trace"
            }. A line's time includes the library code under it, ` +
                "but not your other lines. ",
            !isRun && [
                "A trace has no source, and mostly gives each function's first line, not the one that ran; ",
                code("hotstep run"),
                " records both.",
            ],
        ),
        omittedCaption(details.lines.omitted, "cheap line"),
    );
}
