// One step's threads and streams, on a canvas.

// Gives the tracks in their order, each with its `top`, and the bars with their `y`.
function layOut(timeline, rowHeight, top) {
    const frames = timeline.frames.map(frameOf),
        tracks = timeline.tracks.map((track) => ({ ...track, rows: 0 }));
    const bars = timeline.bars.map(([track, depth, start, length, frame]) => {
        tracks[track].rows = Math.max(tracks[track].rows, depth + 1);
        return {
            track: tracks[track],
            depth,
            start,
            length,
            ...frames[frame] ?? { kind: "group", title: plural(-frame, "short event") },
        };
    });
    for (const { rule, spans } of timeline.marks.filter((mark) => mark.spans.length)) {
        const track = { name: `Model: ${rule}`, order: -1, rows: 1 };
        tracks.push(track);
        for (let i = 0; i < spans.length; i += 2) {
            bars.push({
                track,
                depth: 0,
                start: spans[i],
                length: spans[i + 1],
                kind: "attended",
                title: `looks like ${rule}`,
            });
        }
    }
    const shown = tracks.filter((track) => track.rows)
        .sort((a, b) =>
            (a.device ?? -1) - (b.device ?? -1) || a.order - b.order ||
            a.name.localeCompare(b.name, "en", { numeric: true })
        );
    for (const track of shown) {
        track.top = top;
        top += track.rows * rowHeight + 9;
    }
    bars.forEach((bar) => bar.y = bar.track.top + bar.depth * rowHeight);
    return { tracks: shown, bars, height: top };
}

function timelineView({ details, isRun }) {
    const timeline = details?.timeline;
    if (!timeline?.bars.length) {
        return empty(isRun ? NO_WINDOW : "This trace has no events to draw.");
    }
    const ROW = 17, LEFT = 128, AXIS = 24, span = timeline.span_us || 1;
    const { tracks, bars, height } = layOut(timeline, ROW, AXIS);
    const canvas = h("canvas", {
        role: "application",
        "aria-label": "Timeline. Plus and minus zoom, the arrow keys pan, and Escape zooms out.",
        style: { height: `${height}px`, cursor: "grab", "touch-action": "pan-y" },
    });
    let start = 0, length = span, width = 0, query = "";
    const toX = (us) => LEFT + (us - start) / length * (width - LEFT),
        toTime = (x) => start + (x - LEFT) / (width - LEFT) * length;

    function draw() {
        const pen = canvas.getContext("2d"), style = getComputedStyle(document.documentElement), paints = {};
        const paint = (name) => paints[name] ??= style.getPropertyValue(`--${name}`);
        canvas.width = width * devicePixelRatio;
        canvas.height = height * devicePixelRatio;
        pen.scale(devicePixelRatio, devicePixelRatio);
        pen.font = "11px system-ui, sans-serif";
        const rule = (x, y, across, down) => {
            pen.fillStyle = paint("rule");
            pen.fillRect(x, y, across, down);
            pen.fillStyle = paint("soft");
        };
        const marks = ticks(start, start + length, (width - LEFT) / 120, time).filter((us) =>
            toX(us) < width - 50
        );
        for (const [i, us] of marks.entries()) {
            rule(toX(us), 4, 1, height);
            pen.fillText(
                i && start > 20 * length ? `+${terse(time(us - marks[0]))}` : terse(time(us)),
                toX(us) + 4,
                13,
            );
        }
        for (const track of tracks) {
            rule(0, track.top - 5, width, 1);
            pen.fillText(
                track.device == null ? track.name : `GPU ${track.device} ${track.name.toLowerCase()}`,
                0,
                track.top + 12,
                LEFT - 8,
            );
        }
        pen.font = `11px ${paint("mono")}`;
        const letter = pen.measureText("m").width;
        for (const bar of bars) {
            const left = Math.max(LEFT, toX(bar.start)),
                right = Math.min(width, toX(bar.start + bar.length)),
                room = Math.floor((right - left - 6) / letter);
            if (right < left) {
                continue;
            }
            const isPhase = bar.kind == "phase", isMatch = query && bar.title.toLowerCase().includes(query);
            pen.fillStyle = paint(
                isMatch
                    ? "match"
                    : isPhase
                    ? bar.name.replace(" ", "_")
                    : bar.kind == "op" && /Backward|AccumulateGrad/.test(bar.name)
                    ? "learning"
                    : bar.kind,
            );
            pen.fillRect(left, bar.y, Math.max(0.6, right - left - (right - left > 3 ? 1 : 0)), ROW - 1);
            pen.fillStyle = isPhase ? "#11161d" : paint("ink");
            if (room >= 3) {
                pen.fillText(
                    bar.title.length > room ? `${bar.title.slice(0, room - 1)}…` : bar.title,
                    left + 3,
                    bar.y + 12,
                );
            }
        }
        replace(position, `${time(length)} of ${time(span)}`);
    }

    function show(from, across) {
        length = Math.max(Math.min(across, span), Math.min(1, span));
        start = Math.max(0, Math.min(from, span - length));
        draw();
    }

    const zoom = (factor, around = start + length / 2) =>
        show(around - (around - start) * factor, length * factor);
    const barAt = (event) =>
        bars.findLast((bar) =>
            event.offsetY >= bar.y && event.offsetY < bar.y + ROW &&
            event.offsetX >= Math.max(LEFT, toX(bar.start) - 1) &&
            event.offsetX <= toX(bar.start + bar.length) + 1
        );
    const position = h("span.soft", { role: "status" }),
        actions = { "+": () => zoom(0.5), "-": () => zoom(2), Escape: () => show(0, span) };
    onKeys(canvas, {
        ...actions,
        "=": actions["+"],
        ArrowLeft: () => show(start - length / 5, length),
        ArrowRight: () => show(start + length / 5, length),
    });
    withTip(canvas, (event) => {
        const bar = !event.buttons && barAt(event);
        return bar && `${bar.title}\n${time(bar.length)}, from ${time(bar.start)}`;
    });
    canvas.addEventListener(
        "pointermove",
        (event) => event.buttons == 1 && show(start - event.movementX / (width - LEFT) * length, length),
    );
    canvas.addEventListener("dblclick", (event) => {
        const bar = barAt(event);
        if (bar) {
            show(bar.start - bar.length * 0.05, bar.length * 1.1);
        }
    });
    canvas.addEventListener("wheel", (event) => {
        if (!event.ctrlKey && !event.metaKey) {
            return;
        }
        event.preventDefault();
        zoom(Math.exp(Math.max(-0.5, Math.min(event.deltaY / 100, 0.5))), toTime(event.offsetX));
    });
    canvas.addEventListener("themechange", draw);
    const search = searchBox("Search", (wanted) => {
        query = wanted;
        draw();
    });
    return card(
        null,
        h(
            ".tools",
            h("button", { onclick: actions["+"] }, "Zoom in"),
            h("button", { onclick: actions["-"] }, "Zoom out"),
            h("button", { onclick: actions.Escape }, "All"),
            position,
            search,
        ),
        whenSized(h(".chart", canvas), (pixels) => {
            width = pixels;
            draw();
        }),
        caption(
            !timeline.is_step && "There are no steps, so this is the whole trace. ",
            bars.some((bar) => bar.kind == "attended") &&
                "The top rows mark what the learned model's attention rests on. ",
            "Drag to pan; double-click a bar, pinch or Ctrl-scroll to zoom. For every step, open ",
            command("hotstep export --to chrome"),
            " in Perfetto.",
        ),
        omission(timeline.omitted, "event", "merged into grey blocks, or left out"),
    );
}
