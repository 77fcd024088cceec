// Charts with axes. Each can be read with the pointer or with the arrow keys.

// About `wanted` round values from `low` to `high`. What counts as round depends on the formatter: bytes go
// by powers of 2, long times by minutes and hours, and counts by whole numbers.
function ticks(low, high, wanted, format) {
    const roughStep = (high - low) / wanted || 1;
    const base = format == formatBytes ? 2 : 10;
    const units = format == formatTime ? [3.6e9, 6e7] : [];
    const unit = units.find((each) => roughStep >= each) ?? 1;
    const power = unit * base ** Math.floor(Math.log(roughStep / unit) / Math.log(base));
    const roundStep = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= roughStep);
    const step = Math.max(format == formatCount ? 1 : 0, roundStep);
    const first = Math.ceil(low / step);
    const length = Math.max(0, Math.floor(high / step) - first + 1);
    return Array.from({ length }, (_, i) => (first + i) * step);
}

// Turns "2.00 ms" into "2 ms", for an axis.
const trimZeros = (text) => text.replace(/(\.\d*?)0+(?= |$)/, "$1").replace(/\.(?= |$)/, "");

// Draws axes around `marks(toX, toY)`, which returns SVG elements. `x` and `y` are { low, high, format }. The
// cursor snaps to the x values in `stops`, and `describe(i)` gives the text for `stops[i]`.
function chart({ title, x, y, stops, marks, describe, height = 170 }) {
    const LEFT = 58, RIGHT = 10, TOP = 8, BOTTOM = 22; // Margins, in pixels.
    const box = h(".chart", { role: "img", "aria-label": title, style: { height: `${height}px` } });
    const readout = h(".readout", { role: "status", hidden: true });
    const cursor = svg("line", {
        y1: TOP,
        y2: height - BOTTOM,
        stroke: cssColour("soft"),
        visibility: "hidden",
    });
    let selected = -1;
    let toX = () => 0; // Replaced once the width is known.
    const toY = (value) =>
        TOP + (height - TOP - BOTTOM) * (1 - (Math.min(value, y.high) - y.low) / (y.high - y.low || 1));

    // Moves the cursor to a stop, and returns the stop's text.
    function select(index) {
        selected = clamp(index, 0, stops.length - 1);
        const cursorX = toX(stops[selected]);
        populate(cursor, { x1: cursorX, x2: cursorX, visibility: "visible" });
        return describe(selected);
    }

    const moveBy = (offset) => () => {
        setChildren(readout, select(selected + offset).replaceAll("\n", " · "));
        readout.hidden = false;
    };

    onWidthChange(box, (width) => {
        toX = (value) => LEFT + (width - LEFT - RIGHT) * (value - x.low) / (x.high - x.low || 1);
        const yTick = (value) => [
            svg("line", {
                x1: LEFT,
                x2: width - RIGHT,
                y1: toY(value),
                y2: toY(value),
                stroke: cssColour("rule"),
            }),
            svg("text", { x: LEFT - 6, y: toY(value) + 4, "text-anchor": "end" }, trimZeros(y.format(value))),
        ];
        const xTick = (value) =>
            svg(
                "text",
                { x: toX(value), y: height - 6, "text-anchor": "middle" },
                trimZeros(x.format(value)),
            );
        const yAxis = ticks(y.low, y.high, 4, y.format).map(yTick);
        const xAxis = ticks(x.low, x.high, width / 110, x.format).filter((value) => toX(value) < width - 20)
            .map(xTick);
        setChildren(box, svg("svg", { height }, yAxis, xAxis, marks(toX, toY), cursor));
    });
    addTooltip(box, (event) => {
        const { left } = box.getBoundingClientRect();
        const distances = stops.map((stop) => Math.abs(toX(stop) + left - event.clientX));
        return select(distances.indexOf(Math.min(...distances)));
    });
    box.addEventListener("pointerleave", () => cursor.setAttribute("visibility", "hidden"));
    onKeys(box, {
        ArrowLeft: moveBy(-1),
        ArrowRight: moveBy(1),
        Home: moveBy(-Infinity),
        End: moveBy(Infinity),
    });
    return [box, readout];
}

const SERIES_COLOURS = [
    "forward",
    "data_fetch",
    "optimizer",
    "backward",
    "loss",
    "error",
    "data_prep",
    "other",
];
const seriesColour = (index) => SERIES_COLOURS[index % SERIES_COLOURS.length];

// A card with a line for each series, which is { name, points: [[x, y]] }. A y of null stands for NaN or Inf,
// and is drawn as a dot at the top. The y axis reaches at least `high`, and `xPrefix` goes before x in the
// tooltip.
function lineChart({ title, series, formatX, formatY, xPrefix = "", high = 0, height }) {
    const allPoints = series.flatMap((each) => each.points);
    const stops = [...new Set(allPoints.map(([x]) => x))].sort((a, b) => a - b);
    const xAxis = { low: stops[0], high: stops.at(-1), format: formatX };
    const yAxis = {
        low: -maxOf(allPoints, ([, y]) => -y),
        high: Math.max(high, maxOf(allPoints, ([, y]) => y) * 1.06) || 1,
        format: formatY,
    };

    function drawSeries(points, colour, toX, toY) {
        const finite = points.filter(([, y]) => y != null);
        const path = finite.map(([x, y]) => `${toX(x)},${toY(y)}`).join(" ");
        const area = series.length == 1 && finite.length > 1 && svg("polygon", {
            points: `${toX(finite[0][0])},${toY(0)} ${path} ${toX(finite.at(-1)[0])},${toY(0)}`,
            fill: cssColour(colour),
            opacity: 0.15,
        });
        // A single point is drawn as a thick line of no length, whose round caps make a dot.
        const isDot = finite.length == 1;
        const line = svg("polyline", {
            points: `${path} ${isDot ? path : ""}`,
            fill: "none",
            stroke: cssColour(colour),
            "stroke-width": isDot ? 6 : 1.6,
            "stroke-linejoin": "round",
            "stroke-linecap": "round",
        });
        const nonfinite = points.filter(([, y]) => y == null)
            .map(([x]) => svg("circle", { cx: toX(x), cy: toY(yAxis.high), r: 3, fill: cssColour("error") }));
        return [area, line, nonfinite];
    }

    function describe(index) {
        const lines = [xPrefix + formatX(stops[index])];
        for (const { name, points } of series) {
            const point = points.findLast(([x]) => x == stops[index]);
            if (point) {
                lines.push(`${name}: ${point[1] == null ? "not finite" : formatY(point[1])}`);
            }
        }
        return lines.join("\n");
    }

    const marks = (toX, toY) => series.map((each, i) => drawSeries(each.points, seriesColour(i), toX, toY));
    return card(
        title,
        chart({ title, x: xAxis, y: yAxis, stops, marks, describe, height }),
        series.length > 1 && legend(series.map((each, i) => [each.name, seriesColour(i)])),
    );
}
