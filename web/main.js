// Lays the views out. Each is [its name in the menu, its heading, what it shows, the function that draws it].

const REPORT_VIEWS = [
    ["Overview", "", "", overview],
    ["Steps", "Step time over the run", "", stepsView],
    [
        "Flame graph",
        "Flame graph",
        "From your lines down to kernels, over all that was profiled. Backward work is under the module that caused it. Click to zoom.",
        flameView,
    ],
    [
        "Timeline",
        "A typical step",
        "The median of the profiled steps, which the profiler has slowed.",
        timelineView,
    ],
    ["Source", "Your source", "Totals over the profiled steps.", sourceView],
    ["Modules", "Modules", "Totals over the profiled steps, each with the modules inside it.", modulesView],
    ["Operators", "Operators", "Self figures leave out the operators inside.", operatorsView],
    ["Kernels", "GPU kernels", "", kernelsView],
    ["Memory", "Memory", "", memoryView],
    ["Gradients", "Loss and gradients", "", trainingView],
    ["System", "The machine", "", systemView],
    ["Ranks", "Ranks", "", ranksView],
];

const COMPARISON_VIEWS = [
    ["Overview", "", "", comparisonOverview],
    ["Flame graph", "Differential flame graph", "One step. Click to zoom.", differenceView],
    ["Changes", "What changed the most", "In one step, without what is inside each row.", changesView],
];

function setTheme(isDark) {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    document.querySelectorAll("canvas").forEach((canvas) => canvas.dispatchEvent(new Event("themechange")));
}

function start(data) {
    const views = data.comparison ? COMPARISON_VIEWS : REPORT_VIEWS, report = data.report;
    const sections = views.map(
        ([name]) =>
            h("section", { id: name.toLowerCase().replace(" ", "-"), "aria-label": name, tabindex: -1 }),
    );
    const show = (details) =>
        views.forEach(
            ([, heading, about, view], i) =>
                replace(
                    sections[i],
                    heading && [h("h2", heading), h("p.soft", about)],
                    view({
                        data,
                        report,
                        details,
                        rank: report?.ranks[details?.index ?? 0],
                        isRun: !!report?.job,
                    }),
                ),
        );
    // Buttons, since a link inside a notebook's frame would lead out of it.
    const menu = views.map(([name], i) =>
        h("button", {
            onclick: () => {
                sections[i].scrollIntoView();
                sections[i].focus({ preventScroll: true });
            },
        }, name)
    );
    const markPlace = () => {
        const here = Math.max(
            0,
            sections.findLastIndex((section) => section.getBoundingClientRect().top < innerHeight / 4),
        );
        menu.forEach((button, i) =>
            i == here ? button.setAttribute("aria-current", "true") : button.removeAttribute("aria-current")
        );
    };
    const ranks = data.details?.length > 1 &&
        h(
            "select",
            { "aria-label": "Rank", onchange: (event) => show(data.details[event.target.value]) },
            data.details.map((details, i) =>
                h("option", { value: i }, `Rank ${report.ranks[details.index].rank}`)
            ),
        );
    const prefersDark = matchMedia("(prefers-color-scheme: dark)");
    const theme = h("button", {
        "aria-label": "Light or dark",
        title: "Light or dark",
        onclick: () => setTheme(document.documentElement.dataset.theme != "dark"),
    }, "◐");
    prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
    setTheme(prefersDark.matches);
    document.title = visible(`${data.comparison ? "Comparison" : data.title} · hotstep`);
    show(data.details?.[0]);
    document.body.append(
        h("header", h("b", "hotstep"), h("nav", menu), ranks || "", theme),
        h("main", sections, caption(`Made by hotstep ${data.version}.`)),
        tip,
    );
    addEventListener("scroll", markPlace, { passive: true });
    markPlace();
}

start(JSON.parse(document.getElementById("data").textContent));
