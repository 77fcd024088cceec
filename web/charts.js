// Charts with axes. Each can be read with the pointer, or with the arrow keys.

// Round values from `low` to `high`, about `wanted` of them.
function ticks(low, high, wanted, spell) {
    const rough = (high - low) / wanted || 1, base = spell == size ? 2 : 10;
    const unit = spell == time ? [3.6e9, 6e7, 1].find((each) => rough >= each) ?? 1 : 1;
    const power = unit * base ** Math.floor(Math.log(rough / unit) / Math.log(base));
    const step = Math.max(
        spell == count ? 1 : 0,
        [1, 2, 5, 10].map((each) => each * power).find((each) => each >= rough),
    );
    const first = Math.ceil(low / step);
    return Array.from(
        { length: Math.max(0, Math.floor(high / step) - first + 1) },
        (_, i) => (first + i) * step,
    );
}

// An axis has no need of "2.00 ms".
const terse = (text) => text.replace(/(\.\d*?)0+(?= |$)/, "$1").replace(/\.(?= |$)/, "");

// `x` and `y` are {low, high, spell}. `marks(toX, toY)` gives the SVG, and `describe(i)` the text for `stops[i]`.
function chart({ title, x, y, stops, marks, describe, height = 170 }) {
    const LEFT = 58, RIGHT = 10, TOP = 8, BOTTOM = 22;
    const box = h(".chart", { role: "img", "aria-label": title, style: { height: `${height}px` } }),
        readout = h(".readout", { role: "status", hidden: true });
    const cursor = svg("line", {
        y1: TOP,
        y2: height - BOTTOM,
        stroke: colour("soft"),
        visibility: "hidden",
    });
    let toX = () => 0, chosen = -1;
    const toY = (value) =>
        TOP + (height - TOP - BOTTOM) * (1 - (Math.min(value, y.high) - y.low) / (y.high - y.low || 1));
    const point = (index) => {
        chosen = Math.max(0, Math.min(index, stops.length - 1));
        fill(cursor, { x1: toX(stops[chosen]), x2: toX(stops[chosen]), visibility: "visible" }, []);
        return describe(chosen);
    };
    const move = (by) => () => replace(readout, point(chosen + by).replaceAll("\n", " · ")).hidden = false;
    whenSized(box, (width) => {
        toX = (value) => LEFT + (width - LEFT - RIGHT) * (value - x.low) / (x.high - x.low || 1);
        replace(
            box,
            svg(
                "svg",
                { height },
                ticks(y.low, y.high, 4, y.spell)
                    .map(
                        (value) => [
                            svg("line", {
                                x1: LEFT,
                                x2: width - RIGHT,
                                y1: toY(value),
                                y2: toY(value),
                                stroke: colour("rule"),
                            }),
                            svg(
                                "text",
                                { x: LEFT - 6, y: toY(value) + 4, "text-anchor": "end" },
                                terse(y.spell(value)),
                            ),
                        ],
                    ),
                ticks(x.low, x.high, width / 110, x.spell)
                    .filter((value) => toX(value) < width - 20)
                    .map((value) =>
                        svg(
                            "text",
                            { x: toX(value), y: height - 6, "text-anchor": "middle" },
                            terse(x.spell(value)),
                        )
                    ),
                marks(toX, toY),
                cursor,
            ),
        );
    });
    withTip(box, (event) => {
        const distances = stops.map((stop) =>
            Math.abs(toX(stop) + box.getBoundingClientRect().left - event.clientX)
        );
        return point(distances.indexOf(Math.min(...distances)));
    });
    box.addEventListener("pointerleave", () => cursor.setAttribute("visibility", "hidden"));
    return [
        onKeys(box, { ArrowLeft: move(-1), ArrowRight: move(1), Home: move(-Infinity), End: move(Infinity) }),
        readout,
    ];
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

// Series are {name, points: [[x, y]]}. A y of null was not finite, and is marked.
function lineChart({ title, series, spellX, spellY, unit = "", high = 0, height }) {
    const points = series.flatMap((each) => each.points),
        stops = [...new Set(points.map(([x]) => x))].sort((a, b) => a - b);
    const paint = (i) => SERIES_COLOURS[i % SERIES_COLOURS.length];
    const y = {
        low: -most(points, ([, value]) => -value),
        high: Math.max(high, most(points, ([, value]) => value) * 1.06) || 1,
        spell: spellY,
    };
    const marks = (toX, toY) =>
        series.map((each, i) => {
            const finite = each.points.filter(([, value]) => value != null),
                path = finite.map(([x, value]) => `${toX(x)},${toY(value)}`).join(" ");
            return [
                series.length == 1 && finite.length > 1 && svg("polygon", {
                    points: `${toX(finite[0][0])},${toY(0)} ${path} ${toX(finite.at(-1)[0])},${toY(0)}`,
                    fill: colour(paint(i)),
                    opacity: 0.15,
                }),
                svg("polyline", {
                    points: `${path} ${finite.length == 1 ? path : ""}`,
                    fill: "none",
                    stroke: colour(paint(i)),
                    "stroke-width": finite.length == 1 ? 6 : 1.6,
                    "stroke-linejoin": "round",
                    "stroke-linecap": "round",
                }),
                each.points.filter(([, value]) => value == null)
                    .map(([x]) =>
                        svg("circle", { cx: toX(x), cy: toY(y.high), r: 3, fill: colour("error") })
                    ),
            ];
        });
    const describe = (index) =>
        [
            unit + spellX(stops[index]),
            ...series.flatMap((each) =>
                each.points.filter(([x]) => x == stops[index]).slice(-1).map(([, value]) =>
                    `${each.name}: ${value == null ? "not finite" : spellY(value)}`
                )
            ),
        ]
            .join("\n");
    return card(
        title,
        chart({
            title,
            x: { low: stops[0], high: stops.at(-1), spell: spellX },
            y,
            stops,
            marks,
            describe,
            height,
        }),
        series.length > 1 && legend(series.map((each, i) => [each.name, paint(i)])),
    );
}
