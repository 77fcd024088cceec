// Quantities as the terminal spells them. Times are microseconds.

function figure(value) {
    const size = Math.abs(value), digits = size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
    return value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

function scaled(value, units) {
    const [unit, size] = units.findLast(([, size]) => Math.abs(value) >= size * 0.9995) ?? units[0];
    return `${unit == "B" ? Math.round(value) : figure(value / size)} ${unit}`;
}

const known = (spell) => (value) => value == null ? "" : value ? spell(value) : "0";
const time = known((us) => scaled(us, [["us", 1], ["ms", 1e3], ["s", 1e6], ["min", 6e7], ["h", 3.6e9]]));
const size = known((bytes) =>
    scaled(bytes, ["B", "KiB", "MiB", "GiB", "TiB"].map((unit, i) => [unit, 1024 ** i]))
);
const metric = known((value) =>
    scaled(value, ["", "k", "M", "G", "T", "P"].map((unit, i) => [unit, 1000 ** i])).trim()
);
const count = known((value) => value.toLocaleString("en-US", { maximumFractionDigits: value < 10 ? 2 : 0 }));
const precise = known(
    (value) =>
        Math.abs(value) < 1e-3 || Math.abs(value) >= 1e5
            ? value.toExponential(1)
            : `${+value.toPrecision(3)}`,
);
const percent = (share) =>
    share == null ? "" : share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`;
const signed = (spell) => (value) => (value > 0 ? "+" : "") + spell(value);
const plural = (number, noun) => `${count(number)} ${noun}${number == 1 ? "" : "s"}`;
const sum = (items, value = (item) => item) => items.reduce((total, item) => total + (value(item) ?? 0), 0);
const most = (items, value = (item) => item) =>
    items.reduce((top, item) => Math.max(top, value(item) ?? 0), 0);

// Control codes, and the marks that turn the direction of text around, are shown as escapes.
const visible = (text) =>
    text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, (mark) => {
        const digits = mark.charCodeAt(0).toString(16);
        return digits.length > 2 ? `\\u${digits}` : `\\x${digits.padStart(2, "0")}`;
    });

const PHASES = ["data_fetch", "data_prep", "forward", "loss", "backward", "optimizer", "other"];
const label = (key) => key.replaceAll("_", " ");

function frameOf([kind, name, file = "", line = 0, source = ""]) {
    const where = file && file != name ? ` (${file}${line ? `:${line}` : ""})` : "";
    return { kind, name, file, line, source, title: visible((name || "(unnamed)") + where) };
}
