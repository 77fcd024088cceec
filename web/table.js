// Tables that sort and filter.

const records = (table) =>
    table.rows.map((row) => Object.fromEntries(table.keys.map((key, i) => [key, row[i]])));

// Columns are [heading, key, spell]; one without `spell` holds text, and one in which all is blank is left out.
// The column that sorts also gets bars. Gives {element, filter(text)}.
function sortable(rows, allColumns, firstKey) {
    const PAGE = 15, MORE = 200;
    const columns = allColumns.filter(([, key], i) => !i || rows.some((row) => row[key]));
    const wide = columns.map(([, key]) => key).filter((key) =>
        key == "name" || rows.some((row) => row[key]?.length > 24)
    );
    const body = h("tbody"), footer = caption();
    let sortKey = firstKey, sign = -1, query = "", limit = PAGE;
    const heads = columns.map(([heading, key, spell]) =>
        h(
            spell ? "th" : "th.text",
            h("button", {
                onclick: () => {
                    sign = key == sortKey ? -sign : spell ? -1 : 1;
                    sortKey = key;
                    draw();
                },
            }, heading),
        )
    );

    function cell(row, [, key, spell], top) {
        if (!spell) {
            return h(wide.includes(key) ? "td.text.code.wide" : "td.text", { title: row[key] }, row[key]);
        }
        const shown = spell(row[key]);
        return key == sortKey
            ? h("td.lead", { style: { "--share": `${100 * Math.abs(row[key]) / top}%` } }, shown)
            : h("td", shown);
    }

    function draw() {
        const matches = rows.filter(
            (row) =>
                columns.some(([, key, spell]) => !spell && (row[key] ?? "").toLowerCase().includes(query)) ||
                !query,
        );
        const order = (a, b) => typeof a == "string" ? a.localeCompare(b) : (a ?? 0) - (b ?? 0);
        const top = most(matches, (row) => Math.abs(row[sortKey])) || 1;
        if (sortKey) {
            matches.sort((a, b) => sign * order(a[sortKey], b[sortKey]));
        }
        heads.forEach((head, i) =>
            columns[i][1] == sortKey
                ? head.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending")
                : head.removeAttribute("aria-sort")
        );
        replace(
            body,
            matches.slice(0, limit).map((row) => h("tr", columns.map((column) => cell(row, column, top)))),
        );
        const more = () => {
            limit += MORE;
            draw();
        };
        replace(
            footer,
            !matches.length && "Nothing matches.",
            matches.length > limit && [
                `${count(limit)} of ${plural(matches.length, "row")}. `,
                h("button.link", { onclick: more }, "Show more"),
            ],
        ).hidden = !footer.firstChild;
    }

    draw();
    const filter = (text) => {
        query = text;
        draw();
    };
    return { element: [h(".scroll", h("table", h("thead", h("tr", heads)), body)), footer], filter };
}

// A card with one of several tables. Options are [name, a function that gives a sortable, why it cannot be had].
function tableCard(options, ...more) {
    const holder = h("div");
    let table, query = "";
    const chooser = choice("Rows", options, (make) => {
        (table = make()).filter(query);
        replace(holder, table.element);
    });
    return card(
        null,
        h(".tools", chooser, searchBox("Filter", (text) => table.filter(query = text))),
        holder,
        more,
    );
}
