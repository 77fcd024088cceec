// Builds DOM elements, and the small widgets that the views share. Text only ever becomes a text node or an
// attribute's value, never markup, so names from a trace cannot inject HTML.

// Sets properties and appends children. A property is an event handler ("onclick"), an object of CSS
// properties ("style"), or an attribute, which is skipped if null or false. Children may be nested in arrays,
// and falsy children are skipped.
function populate(element, properties, children = []) {
    for (const [key, value] of Object.entries(properties)) {
        if (key.startsWith("on")) {
            element.addEventListener(key.slice(2), value);
        } else if (key == "style") {
            Object.entries(value).forEach(([name, setting]) => element.style.setProperty(name, setting));
        } else if (value != null && value !== false) {
            element.setAttribute(key, typeof value == "string" ? escapeControls(value) : value);
        }
    }
    for (const child of children.flat(Infinity)) {
        if (child) {
            element.append(typeof child == "string" ? escapeControls(child) : child);
        }
    }
    return element;
}

// Makes an HTML element: h("p.soft", { title }, "text", [more]). The tag defaults to div, and the properties
// are optional.
function h(selector, ...rest) {
    const [tag, ...classes] = selector.split(".");
    const element = document.createElement(tag || "div");
    element.classList.add(...classes.filter(Boolean));
    const hasProperties = rest[0]?.constructor == Object;
    return hasProperties ? populate(element, rest[0], rest.slice(1)) : populate(element, {}, rest);
}

const svg = (tag, properties, ...children) =>
    populate(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

function setChildren(element, ...children) {
    element.replaceChildren();
    populate(element, {}, children);
}

// Colours are passed around by the names of their variables in page.css, so they follow the theme.
const cssColour = (name) => `var(--${name})`;

const card = (title, ...children) => h(".card", title && h("h3", title), children);
const caption = (...children) => h("p.caption", children);
const emptyCard = (...children) => h(".card.empty", children);
const code = (text) => h("code", text);

// A caption that says how many items the engine left out of the page, or false if none.
const omittedCaption = (number, noun, fate = "left out") =>
    number > 0 &&
    caption(`${plural(number, noun)} ${number == 1 ? "was" : "were"} ${fate}, to keep the page small.`);

// Items are [name, colour].
function legend(items) {
    const entry = ([name, colour]) => h("span", h("i", { style: { background: cssColour(colour) } }), name);
    return h(".legend", items.map(entry));
}

// A stacked horizontal bar. Parts are [share, colour, title].
function meter(parts) {
    const segment = ([share, colour, title]) =>
        h("span", { title, style: { width: `${share * 100}%`, background: cssColour(colour) } });
    return h(".meter", parts.map(segment));
}

// A bar for each row's share of `whole`. Rows are [name, value, colour].
function shareBars(rows, whole, format) {
    const cells = ([name, value, colour]) => [
        h("span", { title: name }, name),
        meter([[value / whole, colour]]),
        h("span", format(value)),
        h("span.soft", formatPercent(value / whole)),
    ];
    return h(".shares", rows.map(cells));
}

// A row of headline numbers. Pairs are [name, text], and a pair with no text is left out.
function keyFigures(pairs) {
    const figure = ([name, text]) => h("div", h("dt", name), h("dd", text));
    return h("dl.facts", pairs.filter(([, text]) => text).map(figure));
}

// Buttons of which exactly one is pressed. Options are [name, value, reason]; a reason disables the option
// and becomes its tooltip. Calls `onSelect` with the first enabled value before it returns.
function toggleGroup(title, options, onSelect) {
    function select(value) {
        buttons.forEach((button, i) => button.setAttribute("aria-pressed", options[i][1] == value));
        onSelect(value);
    }
    const buttons = options.map(([name, value, reason]) =>
        h("button", { disabled: !!reason, title: reason || null, onclick: () => select(value) }, name)
    );
    buttons.find((button) => !button.disabled)?.click();
    return h("div", { role: "group", "aria-label": title }, buttons);
}

// Calls `onSearch` with the text, in lower case, at each change.
const searchBox = (title, onSearch) =>
    h("input", {
        type: "search",
        placeholder: title,
        "aria-label": title,
        oninput: (event) => onSearch(event.target.value.toLowerCase()),
    });

// The page's only tooltip.
const tooltip = h("div", { id: "tip", hidden: true });

// While the pointer is over `element`, shows `describe(event)` beside it, unless that is falsy.
function addTooltip(element, describe) {
    element.addEventListener("pointerleave", () => {
        tooltip.hidden = true;
    });
    element.addEventListener("pointermove", (event) => {
        const text = describe(event);
        tooltip.hidden = !text;
        if (!text) {
            return;
        }
        setChildren(tooltip, text);
        tooltip.style.left = 0; // So that the window's right edge does not narrow it while it is measured.
        tooltip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tooltip.offsetWidth - 24)}px`;
        const below = event.clientY + 18;
        const above = event.clientY - tooltip.offsetHeight - 10;
        tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : above}px`;
    });
}

// Calls `draw(width)` once `element` is laid out, and whenever its width changes.
function onWidthChange(element, draw) {
    let width = 0;
    const redraw = () => {
        width = element.clientWidth;
        draw(width);
    };
    new ResizeObserver(() => {
        if (element.clientWidth && element.clientWidth != width) {
            requestAnimationFrame(redraw);
        }
    }).observe(element);
}

// Makes `element` focusable. `actions` maps the names of keys to functions.
function onKeys(element, actions) {
    element.tabIndex = 0;
    element.addEventListener("keydown", (event) => {
        if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) {
            return;
        }
        event.preventDefault();
        actions[event.key]();
    });
}
