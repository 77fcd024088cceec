// The Timeline view: one step's threads and GPU streams, on a canvas that can be panned and zoomed. Times are
// in microseconds from the start of the step.

const TIMELINE_ROW_PX = 17, TIMELINE_LABELS_PX = 128, TIMELINE_AXIS_PX = 24;

// The host's tracks come before each GPU's. Within a device, tracks go by kind and then by name.
function compareTracks(a, b) {
    return (a.device ?? -1) - (b.device ?? -1) || a.order - b.order ||
        a.name.localeCompare(b.name, "en", { numeric: true });
}

// Returns the tracks that have bars, in order and each with its `top`; the bars, each with its `y`; and the
// total height. Adds a track for each finding that has spans marked by the classifier.
function layOutTimeline(timeline) {
    const frames = timeline.frames.map(parseFrame);
    const tracks = timeline.tracks.map((track) => ({ ...track, rows: 0 }));
    const bars = [];
    for (const [trackIndex, depth, start, length, frameIndex] of timeline.bars) {
        const track = tracks[trackIndex];
        track.rows = Math.max(track.rows, depth + 1);
        // A negative index is minus the number of short events that were merged into this bar.
        const frame = frames[frameIndex] ?? { kind: "group", title: plural(-frameIndex, "short event") };
        bars.push({ track, depth, start, length, ...frame });
    }
    for (const { rule, spans } of timeline.marks.filter((mark) => mark.spans.length)) {
        const track = { name: `Model: ${rule}`, order: -1, rows: 1 };
        const title = `looks like ${rule}`;
        tracks.push(track);
        for (let i = 0; i < spans.length; i += 2) {
            bars.push({ track, depth: 0, start: spans[i], length: spans[i + 1], kind: "attended", title });
        }
    }
    const shown = tracks.filter((track) => track.rows).sort(compareTracks);
    let height = TIMELINE_AXIS_PX;
    for (const track of shown) {
        track.top = height;
        height += track.rows * TIMELINE_ROW_PX + 9;
    }
    for (const bar of bars) {
        bar.y = bar.track.top + bar.depth * TIMELINE_ROW_PX;
    }
    return { tracks: shown, bars, height };
}

// The name of a bar's colour in page.css.
function barColour(bar, query) {
    if (query && bar.title.toLowerCase().includes(query)) {
        return "match";
    }
    if (bar.kind == "phase") {
        return bar.name.replace(" ", "_");
    }
    return bar.kind == "op" && /Backward|AccumulateGrad/.test(bar.name) ? "backward-op" : bar.kind;
}

// Returns a function that reads a variable of page.css in the current theme. A canvas cannot use var().
function cssVariableReader() {
    const style = getComputedStyle(document.documentElement);
    const cache = new Map();
    return (name) => getOrAdd(cache, name, () => style.getPropertyValue(`--${name}`));
}

function timelineView({ details, isRun }) {
    const timeline = details?.timeline;
    if (!timeline?.bars.length) {
        return emptyCard(isRun ? noWindowHint() : "This trace has no events to draw.");
    }
    const ROW = TIMELINE_ROW_PX, LEFT = TIMELINE_LABELS_PX;
    const span = timeline.span_us || 1;
    const { tracks, bars, height } = layOutTimeline(timeline);
    const canvas = h("canvas", {
        role: "application",
        "aria-label": "Timeline. Plus and minus zoom, the arrow keys pan, and Escape zooms out.",
        style: { height: `${height}px`, cursor: "grab", "touch-action": "pan-y" },
    });
    const zoomStatus = h("span.soft", { role: "status" });
    let viewStart = 0, viewLength = span; // The visible interval.
    let width = 0;
    let query = "";
    const toX = (us) => LEFT + (us - viewStart) / viewLength * (width - LEFT);
    const toTime = (x) => viewStart + (x - LEFT) / (width - LEFT) * viewLength;

    function drawAxes(context, css) {
        context.font = "11px system-ui, sans-serif";
        const tickTimes = ticks(viewStart, viewStart + viewLength, (width - LEFT) / 120, formatTime)
            .filter((us) => toX(us) < width - 50);
        // Zoomed far in, three digits cannot tell the ticks apart, so they are labelled relative to the
        // first.
        const isRelative = viewStart > 20 * viewLength;
        for (const [i, us] of tickTimes.entries()) {
            const label = isRelative && i > 0 ? `+${formatTime(us - tickTimes[0])}` : formatTime(us);
            context.fillStyle = css("rule");
            context.fillRect(toX(us), 4, 1, height);
            context.fillStyle = css("soft");
            context.fillText(trimZeros(label), toX(us) + 4, 13);
        }
        for (const track of tracks) {
            const label = track.device == null
                ? track.name
                : `GPU ${track.device} ${track.name.toLowerCase()}`;
            context.fillStyle = css("rule");
            context.fillRect(0, track.top - 5, width, 1);
            context.fillStyle = css("soft");
            context.fillText(label, 0, track.top + 12, LEFT - 8);
        }
    }

    function drawBars(context, css) {
        context.font = `11px ${css("mono")}`;
        const charPx = context.measureText("m").width;
        for (const bar of bars) {
            const left = Math.max(LEFT, toX(bar.start));
            const barPx = Math.min(width, toX(bar.start + bar.length)) - left;
            if (barPx < 0) {
                continue;
            }
            const gapPx = barPx > 3 ? 1 : 0;
            context.fillStyle = css(barColour(bar, query));
            context.fillRect(left, bar.y, Math.max(0.6, barPx - gapPx), ROW - 1);
            const maxChars = Math.floor((barPx - 6) / charPx);
            if (maxChars >= 3) {
                const label = bar.title.length > maxChars
                    ? `${bar.title.slice(0, maxChars - 1)}…`
                    : bar.title;
                // Phase colours are bright in both themes, so their text is always dark.
                context.fillStyle = bar.kind == "phase" ? "#11161d" : css("ink");
                context.fillText(label, left + 3, bar.y + 12);
            }
        }
    }

    function draw() {
        const context = canvas.getContext("2d");
        const css = cssVariableReader();
        canvas.width = width * devicePixelRatio;
        canvas.height = height * devicePixelRatio;
        context.scale(devicePixelRatio, devicePixelRatio);
        drawAxes(context, css);
        drawBars(context, css);
        setChildren(zoomStatus, `${formatTime(viewLength)} of ${formatTime(span)}`);
    }

    function setView(start, length) {
        viewLength = clamp(length, Math.min(1, span), span);
        viewStart = clamp(start, 0, span - viewLength);
        draw();
    }

    // Keeps the time `anchor` in place. A factor under 1 zooms in.
    function zoom(factor, anchor = viewStart + viewLength / 2) {
        setView(anchor - (anchor - viewStart) * factor, viewLength * factor);
    }

    function barAt({ offsetX: x, offsetY: y }) {
        const isInRow = (bar) => y >= bar.y && y < bar.y + ROW;
        const isInSpan = (bar) =>
            x >= Math.max(LEFT, toX(bar.start) - 1) && x <= toX(bar.start + bar.length) + 1;
        return bars.findLast((bar) => isInRow(bar) && isInSpan(bar));
    }

    const zoomIn = () => zoom(0.5);
    const zoomOut = () => zoom(2);
    const showAll = () => setView(0, span);
    onKeys(canvas, {
        "+": zoomIn,
        "=": zoomIn,
        "-": zoomOut,
        Escape: showAll,
        ArrowLeft: () => setView(viewStart - viewLength / 5, viewLength),
        ArrowRight: () => setView(viewStart + viewLength / 5, viewLength),
    });
    addTooltip(canvas, (event) => {
        const bar = !event.buttons && barAt(event);
        return bar && `${bar.title}\n${formatTime(bar.length)}, from ${formatTime(bar.start)}`;
    });
    canvas.addEventListener("pointermove", (event) => {
        if (event.buttons == 1) {
            setView(viewStart - event.movementX / (width - LEFT) * viewLength, viewLength);
        }
    });
    canvas.addEventListener("dblclick", (event) => {
        const bar = barAt(event);
        if (bar) {
            setView(bar.start - bar.length * 0.05, bar.length * 1.1);
        }
    });
    // Browsers report a pinch as a wheel event with ctrlKey set.
    canvas.addEventListener("wheel", (event) => {
        if (!event.ctrlKey && !event.metaKey) {
            return;
        }
        event.preventDefault();
        zoom(Math.exp(clamp(event.deltaY / 100, -0.5, 0.5)), toTime(event.offsetX));
    });
    canvas.addEventListener("themechange", draw);
    const search = searchBox("Search", (text) => {
        query = text;
        draw();
    });
    const box = h(".chart", canvas);
    onWidthChange(box, (newWidth) => {
        width = newWidth;
        draw();
    });
    return card(
        null,
        h(
            ".tools",
            h("button", { onclick: zoomIn }, "Zoom in"),
            h("button", { onclick: zoomOut }, "Zoom out"),
            h("button", { onclick: showAll }, "All"),
            zoomStatus,
            search,
        ),
        box,
        caption(
            !timeline.is_step && "There are no steps, so this is the whole trace. ",
            bars.some((bar) => bar.kind == "attended") &&
                "The top rows mark what the learned model's attention rests on. ",
            "Drag to pan; double-click a bar, pinch or Ctrl-scroll to zoom. For every step, open ",
            code("hotstep export --to chrome"),
            " in Perfetto.",
        ),
        omittedCaption(timeline.omitted, "event", "merged into grey blocks, or left out"),
    );
}
