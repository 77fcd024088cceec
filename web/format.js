// Formats quantities as the terminal report does, and holds a few small helpers. Times are in microseconds.

const TIME_UNITS = [["us", 1], ["ms", 1e3], ["s", 1e6], ["min", 6e7], ["h", 3.6e9]];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"].map((unit, i) => [unit, 1024 ** i]);
const METRIC_UNITS = ["", "k", "M", "G", "T", "P"].map((unit, i) => [unit, 1000 ** i]);

// "1.23", "12.3" or "123".
function threeDigits(value) {
    let decimals = 2;
    if (Math.abs(value) >= 99.95) {
        decimals = 0;
    } else if (Math.abs(value) >= 9.995) {
        decimals = 1;
    }
    return value.toLocaleString("en-US", {
        minimumFractionDigits: decimals,
        maximumFractionDigits: decimals,
    });
}

// Uses the largest of `units`, which are [name, size], in which the value rounds to 1 or more.
function withUnit(value, units) {
    const [unit, size] = units.findLast(([, size]) => Math.abs(value) >= size * 0.9995) ?? units[0];
    return `${unit == "B" ? Math.round(value) : threeDigits(value / size)} ${unit}`;
}

// Wraps a formatter so that a missing value gives "", and zero gives "0" with no unit.
const formatter = (format) => (value) => {
    if (value == null) {
        return "";
    }
    return value ? format(value) : "0";
};

const formatTime = formatter((us) => withUnit(us, TIME_UNITS));
const formatBytes = formatter((bytes) => withUnit(bytes, BYTE_UNITS));
const formatMetric = formatter((value) => withUnit(value, METRIC_UNITS).trim());
const formatCount = formatter((value) =>
    value.toLocaleString("en-US", { maximumFractionDigits: value < 10 ? 2 : 0 })
);

// For values of any magnitude, such as a loss.
const formatReal = formatter((value) => {
    const needsExponent = Math.abs(value) < 1e-3 || Math.abs(value) >= 1e5;
    return needsExponent ? value.toExponential(1) : `${Number(value.toPrecision(3))}`;
});

function formatPercent(share) {
    if (share == null) {
        return "";
    }
    return share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`;
}

// Wraps a formatter so that positive values get a plus sign.
const signed = (format) => (value) => (value > 0 ? "+" : "") + format(value);
const plural = (number, noun) => `${formatCount(number)} ${noun}${number == 1 ? "" : "s"}`;

// In both, a missing value counts as 0. maxOf is never below 0.
const sum = (items, value = (item) => item) => items.reduce((total, item) => total + (value(item) ?? 0), 0);
const maxOf = (items, value = (item) => item) =>
    items.reduce((max, item) => Math.max(max, value(item) ?? 0), 0);

// If `low` is above `high`, `low` wins.
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

// Returns the map's value for `key`, after storing `make()` there if it had none.
function getOrAdd(map, key, make) {
    if (!map.has(key)) {
        map.set(key, make());
    }
    return map.get(key);
}

// Shows control characters, other than tab and newline, and Unicode's bidirectional controls as escapes.
const escapeControls = (text) =>
    text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, (character) => {
        const digits = character.charCodeAt(0).toString(16);
        return digits.length > 2 ? `\\u${digits}` : `\\x${digits.padStart(2, "0")}`;
    });

// The phases' JSON keys, in the engine's order. Each is also the name of a colour in page.css.
const PHASES = ["data_fetch", "data_prep", "forward", "loss", "backward", "optimizer", "other"];
const phaseLabel = (key) => key.replaceAll("_", " ");

// Turns a frame of the page's data into an object, with a `title` such as "forward (model.py:12)".
function parseFrame([kind, name, file = "", line = 0, source = ""]) {
    let title = name || "(unnamed)";
    if (file && file != name) {
        title += line ? ` (${file}:${line})` : ` (${file})`;
    }
    return { kind, name, file, line, source, title: escapeControls(title) };
}
