// The first screen: the verdict, where a step goes, and the findings.

// Any other first word may be a name of the user's.
const asHeading = (message) => message.replace(/^the /, "The ");
const withCode = (text) => text.split(/`([^`]+)`/).map((part, i) => i % 2 ? command(part) : part);

function findingCard(finding, isLinked) {
    const excerpt = ({ file, line, role, source }) =>
        h(
            ".excerpt",
            isLinked
                ? h("button.link", { onclick: () => showLine(file, line) }, `${file}:${line}`)
                : `${file}:${line}`,
            role && h("span.soft", `, ${role}`),
            source && h("code", source),
        );
    const about = [
        finding.severity,
        finding.rule,
        finding.rank != null && `rank ${finding.rank}`,
        finding.confidence == "corroborated" && "the learned model agrees",
    ].filter(Boolean);
    return h(
        "article.card.finding",
        { style: { "--level": colour(finding.severity) } },
        h(".rule", about.join(" · ")),
        h("h3", asHeading(finding.message)),
        finding.file && excerpt(finding),
        finding.related.map(excerpt),
        h("p", withCode(finding.detail)),
        h("p", h("b", "Fix: "), withCode(finding.fix)),
    );
}

function stepCard(title, steps) {
    const rows = PHASES.filter((phase) => steps.phases[phase] >= 0.005)
        .map((phase) => [label(phase), steps.phases[phase] * steps.mean_us, phase]);
    return card(title, shares(rows, steps.mean_us, time));
}

function deviceParts(device) {
    const idle = device.idle_by_cause_us;
    return [
        ["compute", device.compute_us, "forward"],
        ["exposed communication", device.exposed_communication_us, "backward"],
        ["copies alone", device.busy_us - device.compute_us - device.exposed_communication_us, "loss"],
        ["idle: host loads data", idle.data_loading, "data_fetch"],
        ["idle: host waits on a sync", idle.synchronization, "worse"],
        ["idle: host launches", idle.launching, "data_prep"],
        ["idle: host runs Python", idle.python, "optimizer"],
        ["no data in the trace", idle.unknown, "other"],
    ];
}

function deviceCard(device) {
    const busy = device.idle_us == null
        ? "many kernels are missing from the trace"
        : `busy for ${percent(device.busy_us / device.span_us)} of ${time(device.span_us)}`;
    return card(
        `GPU ${device.id}${device.name ? `, ${device.name}` : ""}: ${busy}`,
        shares(deviceParts(device).filter(([, us]) => us / device.span_us >= 0.005), device.span_us, time),
    );
}

function runCard(run) {
    const parts = {
        startup: "start-up",
        compilation: "compilation",
        training: "steps",
        validation: "validation",
        checkpoints: "checkpoints",
        hotstep: "hotstep",
        other: "other",
    };
    const rows = Object.entries(parts).map(([key, name]) => [name, run[`${key}_us`], "other"]);
    return card(
        `The whole run: ${time(run.total_us)}`,
        shares(rows.filter(([, us]) => us / run.total_us >= 0.005), run.total_us, time),
    );
}

function verdict(report, rank) {
    const problems = report.findings.filter((finding) => finding.severity != "note");
    if (problems.length) {
        return asHeading(problems[0].message);
    }
    return rank.steps || rank.devices.length
        ? "None of hotstep's rules found a problem"
        : "No step was seen, so there is little to diagnose";
}

function overview({ data, report, rank, details }) {
    const steps = rank.steps, notes = report.warnings;
    const subject = [
        data.title,
        rank.models.map((model) => `${model.name}, ${plural(model.parameters, "parameter")}`).slice(0, 3),
        rank.torch_version && `torch ${rank.torch_version}`,
    ];
    const calm = !report.findings.length &&
        card(null, h("p.soft", "No findings. The views below show where the time goes."), topCosts(details));
    return [
        h("h1", verdict(report, rank)),
        h("p.soft", subject.flat().filter(Boolean).join(" · ")),
        data.ending && h("p.error", data.ending),
        facts([
            ["ranks", report.ranks.length > 1 && count(report.ranks.length + data.omitted_ranks)],
            ["steps", count(steps?.count)],
            ["median step", time(steps?.median_us)],
            ["p95", steps?.timed > 1 && time(steps.p95_us)],
            ["samples a second", count(steps?.samples_per_s)],
            ["peak memory", size(rank.peak_rss_bytes ?? report.job?.peak_rss_bytes)],
            [
                "peak on the GPU",
                size(
                    rank.allocator?.peak_allocated_bytes ??
                        rank.memory.find((each) => each.device != null)?.peak_bytes,
                ),
            ],
        ]),
        h(
            ".overview",
            h(
                ".stack",
                steps && stepCard(`The mean step: ${time(steps.mean_us)}`, steps),
                rank.devices.slice(0, 8).map(deviceCard),
                rank.evaluation &&
                    stepCard(`The mean evaluation step: ${time(rank.evaluation.mean_us)}`, rank.evaluation),
                rank.run && runCard(rank.run),
                notes.length > 0 &&
                    card("Notes on the recording", notes.map((note) => caption(withCode(note)))),
            ),
            h(
                ".stack",
                report.findings.map((finding) => findingCard(finding, details?.lines.rows.length > 0)),
                calm,
                data.ignored > 0 && caption(`${plural(data.ignored, "finding")} ignored.`),
            ),
        ),
    ];
}

function topCosts(details) {
    const [table, key] = details?.kernels.rows.length
        ? [details.kernels, "total_us"]
        : [details?.ops, "self_cpu_us"];
    const rows = !table
        ? []
        : table == details.kernels
        ? kernelsBy(["name"], records(table))
        : records(table);
    const top = rows.sort((a, b) => b[key] - a[key]).slice(0, 6).filter((row) => row[key] > 0);
    return top.length > 0 &&
        shares(top.map((row) => [row.name, row[key], "forward"]), sum(rows, (row) => row[key]), time);
}
