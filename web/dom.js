// Everything is built from these, and text only ever becomes a text node.

function fill(element, properties, children) {
    for (const [key, value] of Object.entries(properties)) {
        if (key.startsWith("on")) {
            element.addEventListener(key.slice(2), value);
        } else if (key == "style") {
            Object.entries(value).forEach(([name, setting]) => element.style.setProperty(name, setting));
        } else if (value != null && value !== false) {
            element.setAttribute(key, typeof value == "string" ? visible(value) : value);
        }
    }
    for (const child of children.flat(Infinity)) {
        if (child) {
            element.append(typeof child == "string" ? visible(child) : child);
        }
    }
    return element;
}

// h("p.soft", {title}, "text", [more]); the properties are optional, and children that are false are left out.
function h(selector, ...rest) {
    const [tag, ...classes] = selector.split(".");
    const element = document.createElement(tag || "div");
    element.classList.add(...classes.filter(Boolean));
    return fill(element, rest[0]?.constructor == Object ? rest.shift() : {}, rest);
}

const svg = (tag, properties, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

function replace(element, ...children) {
    element.replaceChildren();
    return fill(element, {}, children);
}

const colour = (name) => `var(--${name})`;
const card = (title, ...children) => h(".card", title && h("h3", title), children);
const caption = (...children) => h("p.caption", children);
const empty = (...children) => h(".card.empty", children);
const command = (text) => h("code", text);
const omission = (number, noun, fate = "left out") =>
    number > 0 &&
    caption(`${plural(number, noun)} ${number == 1 ? "was" : "were"} ${fate}, to keep the page small.`);
const legend = (items) =>
    h(
        ".legend",
        items.map(([name, paint]) => h("span", h("i", { style: { background: colour(paint) } }), name)),
    );

// Parts are [share, colour, title].
const meter = (parts) =>
    h(
        ".meter",
        parts.map(([share, paint, title]) =>
            h("span", { title, style: { width: `${share * 100}%`, background: colour(paint) } })
        ),
    );

// Rows are [name, value, colour].
function shares(rows, whole, spell) {
    return h(
        ".shares",
        rows.map((
            [name, value, paint],
        ) => [
            h("span", { title: name }, name),
            meter([[value / whole, paint]]),
            h("span", spell(value)),
            h("span.soft", percent(value / whole)),
        ]),
    );
}

function facts(pairs) {
    return h(
        "dl.facts",
        pairs.filter(([, value]) => value).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    );
}

// Buttons of which one is pressed. Options are [name, value, why it cannot be had]. It calls `pick` at once.
function choice(title, options, pick) {
    const buttons = options.map(([name, value, lacking]) =>
        h("button", {
            disabled: !!lacking,
            title: lacking || null,
            onclick: () => {
                buttons.forEach((each, i) => each.setAttribute("aria-pressed", options[i][1] == value));
                pick(value);
            },
        }, name)
    );
    buttons.find((each) => !each.disabled)?.click();
    return h("div", { role: "group", "aria-label": title }, buttons);
}

const searchBox = (title, look) =>
    h("input", {
        type: "search",
        placeholder: title,
        "aria-label": title,
        oninput: (event) => look(event.target.value.toLowerCase()),
    });

const tip = h("div", { id: "tip", hidden: true });

// Shows `describe(event)`, if it gives any text, beside the pointer.
function withTip(element, describe) {
    element.addEventListener("pointerleave", () => tip.hidden = true);
    element.addEventListener("pointermove", (event) => {
        const text = describe(event);
        if ((tip.hidden = !text)) {
            return;
        }
        replace(tip, text).style.left = 0;
        tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
        const below = event.clientY + 18;
        tip.style.top = `${
            below + tip.offsetHeight < innerHeight ? below : event.clientY - tip.offsetHeight - 10
        }px`;
    });
    return element;
}

// Calls `draw(width)` once the element is laid out, and whenever its width changes.
function whenSized(element, draw) {
    let width = 0;
    new ResizeObserver(() => {
        if (element.clientWidth && element.clientWidth != width) {
            requestAnimationFrame(() => draw(width = element.clientWidth));
        }
    }).observe(element);
    return element;
}

function onKeys(element, actions) {
    element.tabIndex = 0;
    element.addEventListener("keydown", (event) => {
        if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) {
            return;
        }
        event.preventDefault();
        actions[event.key]();
    });
    return element;
}
