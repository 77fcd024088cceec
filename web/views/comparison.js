// The page of `hotstep diff`.

// One tree for both sides, in the figures of one step. A line is known by its text, so that it may move.
function mergedTree(sides) {
    const fresh = (node, parent) => ({ ...node, parent, children: [], byKey: new Map(), sides: [{}, {}] });
    const root = fresh(frameOf(["group", "all"]));
    sides.forEach(({ flame, weights }, side) => {
        const add = (node, into) => {
            for (const weight in WEIGHTS) {
                into.sides[side][weight] = (into.sides[side][weight] ?? 0) + node[weight] * weights[weight];
            }
            for (const child of node.children) {
                const key = JSON.stringify([child.kind, child.name, child.source]);
                if (!into.byKey.has(key)) {
                    into.children.push(into.byKey.set(key, fresh(child, into)).get(key));
                }
                add(child, Object.assign(into.byKey.get(key), { title: child.title, line: child.line }));
            }
        };
        add(treeOf(flame), root);
    });
    return root;
}

function differenceView({ data }) {
    const root = mergedTree(data.sides), holder = h("div");
    const of = (node, side, weight) => node.sides[side][weight] ?? 0,
        change = (node, weight) => of(node, 1, weight) - of(node, 0, weight);
    const paint = (node, weight) => {
        const strength = Math.abs(change(node, weight)) / Math.max(of(node, 0, weight), of(node, 1, weight));
        return `color-mix(in srgb, var(--${change(node, weight) > 0 ? "worse" : "better"}) ${
            Math.min(100, Math.max(0, strength - 0.05) * 160)
        }%, var(--group))`;
    };
    const describe = (node, weight) => {
        const spell = WEIGHTS[weight].spell, [before, after] = [0, 1].map((side) => of(node, side, weight));
        return [
            `${before ? spell(before) : "new"} → ${after ? spell(after) : "gone"}`,
            signed(spell)(after - before) +
            (before && after
                ? ` (${after > before ? "+" : ""}${Math.round((after / before - 1) * 100)}%)`
                : ""),
        ];
    };
    const widen = (node, side) => {
        for (const weight in WEIGHTS) {
            node[weight] = of(node, side, weight);
        }
        node.children.forEach((child) => widen(child, side));
        return node;
    };
    if (![0, 1].every((side) => hasWeight(widen(root, side)))) {
        return empty(
            "One of the two has no operators or lines. Record both without ",
            command("--no-window"),
            ".",
        );
    }
    // What has gone has no width after, and what is new has none before.
    const order = data.comparison.verdict == "faster" ? [0, 1] : [1, 0];
    const chooser = choice(
        "Widths of",
        order.map((side) => [side ? "Widths after" : "Widths before", side]),
        (side) => replace(holder, flameGraph(widen(root, side), { paint, describe })),
    );
    return card(
        null,
        h(".tools", chooser),
        holder,
        legend([["more than before", "worse"], ["much the same", "group"], ["less", "better"]]),
        caption("It rests on a few profiled steps of each side, so a faint colour may be noise."),
        omission(
            sum(data.sides, (side) => side.flame.omitted),
            "narrow frame",
            "merged into the frames above",
        ),
    );
}

function phasesCard(title, { phases }) {
    const total = (key) => sum(phases, (phase) => phase[key]),
        longest = Math.max(total("before_us"), total("after_us"));
    const bar = (
        name,
        key,
    ) => [
        h("span", name),
        meter(phases.map((phase) => [phase[key] / longest, phase.name, label(phase.name)])),
        h("span", time(total(key))),
        h("span"),
    ];
    const shown = phases.filter((phase) => Math.max(phase.before_us, phase.after_us) >= longest / 100);
    return shown.length > 0 &&
        card(
            title,
            h(".shares", bar("Before", "before_us"), bar("After", "after_us")),
            legend(shown.map((phase) => [label(phase.name), phase.name])),
            sortable(shown.map((phase) => ({ ...phase, phase: label(phase.name) })), [
                ["Phase", "phase"],
                ["Before", "before_us", time],
                ["After", "after_us", time],
                ["Change", "change_us", signed(time)],
            ]).element,
        );
}

function comparisonOverview({ data }) {
    const answer = data.comparison, gate = answer.gate, { before, after } = answer.memory;
    const peaks = [
        ["peak memory", "peak_bytes"],
        ["peak of CPU tensors", "peak_tensor_bytes"],
        ["peak on the GPU", "peak_device_bytes"],
    ];
    const gone = (finding) =>
        h(
            "p",
            h("b.good", finding.rule),
            `: ${finding.message}`,
            finding.file && h("span.soft", ` (${finding.file}:${finding.line})`),
        );
    return [
        h("h1", data.headlines[0]),
        h("p.soft", `${data.sides[0].path} → ${data.sides[1].path}`),
        data.headlines[1] && h("p", data.headlines[1]),
        gate &&
        h(
            gate.tripped ? "p.error" : "p.good",
            `The gate of ${+(gate.allowed * 100).toFixed(2)}% ${gate.tripped ? "failed" : "passed"}.`,
        ),
        facts(peaks.map(
            (
                [name, key],
            ) => [name, before[key] && after[key] && `${size(before[key])} → ${size(after[key])}`],
        )),
        h(
            ".overview",
            h(
                ".stack",
                phasesCard("A step, at the same batch size and machine speed", answer),
                answer.evaluation && phasesCard("An evaluation step", answer.evaluation),
                answer.warnings.length > 0 &&
                    card("Notes on the recordings", answer.warnings.map((note) => caption(note))),
            ),
            h(
                ".stack",
                answer.new_findings.length > 0 &&
                    [
                        h("h3", "New findings"),
                        answer.new_findings.map((finding) => findingCard(finding, false)),
                    ],
                answer.gone_findings.length > 0 &&
                    card("Findings that are gone", answer.gone_findings.map(gone)),
                !answer.new_findings.length && !answer.gone_findings.length &&
                    empty("No finding came or went."),
            ),
        ),
    ];
}

function changesView({ data: { comparison } }) {
    const columns = [
        ["Name", "name"],
        ["Source", "source"],
        ["CPU before", "cpu_before", time],
        ["CPU after", "cpu_after", time],
        ["GPU before", "device_before", time],
        ["GPU after", "device_after", time],
        ["Change", "change_us", signed(time)],
    ];
    const option = (key) => [key[0].toUpperCase() + key.slice(1), () =>
        sortable(
            comparison[key].map((row) => ({
                ...row,
                name: row.name ?? `${row.file}:${row.line}`,
                cpu_before: row.before?.cpu_us,
                cpu_after: row.after?.cpu_us,
                device_before: row.before?.device_us,
                device_after: row.after?.device_us,
            })),
            columns,
        ), !comparison[key].length && "One of the two did not record them"];
    const options = ["lines", "modules", "operators", "kernels"].map(option);
    return options.every(([, , lacking]) => lacking) ? empty(NO_WINDOW) : tableCard(options);
}
