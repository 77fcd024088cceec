// The page's entry point: reads the embedded data, and lays out the header and one section for each view.
//
// A view's `draw` function returns its elements, and is given:
//   data     all of the page's data, as src/render/html/ writes it
//   report   the JSON report, with its ranks trimmed
//   details  the charts and tables of the selected rank; undefined if the job recorded no rank
//   rank     the selected rank's entry in `report.ranks`
//   isRun    whether the input is a run folder, rather than bare traces
// On a comparison's page, only `data` has content.

const REPORT_VIEWS = [
    { name: "Overview", draw: overviewView },
    { name: "Steps", heading: "Step time over the run", draw: stepsView },
    {
        name: "Flame graph",
        heading: "Flame graph",
        about: "From your lines down to libraries, operators and kernels. Click to zoom.",
        draw: flameView,
    },
    {
        name: "Timeline",
        heading: "A typical step",
        about: "The median of the profiled steps, which the profiler has slowed.",
        draw: timelineView,
    },
    { name: "Source", heading: "Your source", about: "What each line costs.", draw: sourceView },
    {
        name: "Modules",
        heading: "Modules",
        about: "Totals over the profiled steps, each with the modules inside it.",
        draw: modulesView,
    },
    {
        name: "Operators",
        heading: "Operators",
        about: "Self figures leave out the operators inside.",
        draw: operatorsView,
    },
    { name: "Kernels", heading: "GPU kernels", draw: kernelsView },
    { name: "Memory", heading: "Memory", draw: memoryView },
    { name: "Gradients", heading: "Loss and gradients", draw: trainingView },
    { name: "System", heading: "The machine", draw: systemView },
    { name: "Ranks", heading: "Ranks", draw: ranksView },
];

const COMPARISON_VIEWS = [
    { name: "Overview", draw: comparisonOverviewView },
    {
        name: "Flame graph",
        heading: "Differential flame graph",
        about: "One step. Click to zoom.",
        draw: flameDiffView,
    },
    {
        name: "Changes",
        heading: "What changed the most",
        about: "In one step, without what is inside each row.",
        draw: changesView,
    },
];

function setTheme(isDark) {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    // A canvas does not follow CSS variables, so it has to redraw.
    document.querySelectorAll("canvas").forEach((canvas) => canvas.dispatchEvent(new Event("themechange")));
}

// Follows the system's theme, and returns a button that switches to the other one.
function setUpTheme() {
    const prefersDark = matchMedia("(prefers-color-scheme: dark)");
    prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
    setTheme(prefersDark.matches);
    const onclick = () => setTheme(document.documentElement.dataset.theme != "dark");
    return h("button", { "aria-label": "Light or dark", title: "Light or dark", onclick }, "◐");
}

// A button rather than a link, because in a notebook a link would navigate the page's iframe away.
function menuButton(name, section) {
    const onclick = () => {
        section.scrollIntoView();
        section.focus({ preventScroll: true });
    };
    return h("button", { onclick }, name);
}

// Highlights the button of the last section whose top has passed into the window's first quarter.
function markCurrentSection(buttons, sections) {
    const hasPassed = (section) => section.getBoundingClientRect().top < innerHeight / 4;
    const current = Math.max(0, sections.findLastIndex(hasPassed));
    buttons.forEach((button, i) => {
        if (i == current) {
            button.setAttribute("aria-current", "true");
        } else {
            button.removeAttribute("aria-current");
        }
    });
}

function rankPicker({ details, report }, onSelect) {
    const options = details.map(({ index }, i) =>
        h("option", { value: i }, `Rank ${report.ranks[index].rank}`)
    );
    return h(
        "select",
        { "aria-label": "Rank", onchange: (event) => onSelect(details[event.target.value]) },
        options,
    );
}

function main(data) {
    const views = data.comparison ? COMPARISON_VIEWS : REPORT_VIEWS;
    const sections = views.map(({ name }) =>
        h("section", { id: name.toLowerCase().replace(" ", "-"), "aria-label": name, tabindex: -1 })
    );

    function drawViews(details) {
        const { report } = data;
        const context = {
            data,
            report,
            details,
            rank: report?.ranks[details?.index ?? 0],
            isRun: !!report?.job,
        };
        views.forEach(({ heading, about, draw }, i) => {
            setChildren(sections[i], heading && [h("h2", heading), h("p.soft", about)], draw(context));
        });
    }

    const menu = views.map(({ name }, i) => menuButton(name, sections[i]));
    const picker = data.details?.length > 1 && rankPicker(data, drawViews);
    const themeButton = setUpTheme();
    document.title = escapeControls(`${data.comparison ? "Comparison" : data.title} · hotstep`);
    drawViews(data.details?.[0]);
    document.body.append(
        h("header", h("b", "hotstep"), h("nav", menu), picker, themeButton),
        h("main", sections, caption(`Made by hotstep ${data.version}.`)),
        tooltip,
    );
    addEventListener("scroll", () => markCurrentSection(menu, sections), { passive: true });
    markCurrentSection(menu, sections);
}

main(JSON.parse(document.getElementById("data").textContent));
