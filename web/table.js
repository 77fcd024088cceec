// Tables that the reader can sort and filter.

// Turns a { keys, rows } table of the page's data into one object for each row.
const tableRows = (table) =>
    table.rows.map((row) => Object.fromEntries(table.keys.map((key, i) => [key, row[i]])));

// Columns are [heading, key, format], and a column with no formatter holds text. A column that is blank in
// every row is left out, unless it is the first. The sort column's cells get bars. Returns { element,
// filter(text) }.
function sortableTable(rows, allColumns, initialSortKey) {
    const INITIAL_ROWS = 15, MORE_ROWS = 200;
    const columns = allColumns.filter(([, key], i) => i == 0 || rows.some((row) => row[key]));
    const isWide = (key) => key == "name" || rows.some((row) => row[key]?.length > 24);
    const wideKeys = columns.map(([, key]) => key).filter(isWide);
    const body = h("tbody");
    const footer = caption();
    let sortKey = initialSortKey;
    let direction = -1; // 1 is ascending, and -1 descending.
    let query = "";
    let limit = INITIAL_ROWS;

    // Numbers sort descending at first, and text ascending. A second click reverses the order.
    function sortBy(key, isNumeric) {
        if (key == sortKey) {
            direction = -direction;
        } else {
            direction = isNumeric ? -1 : 1;
        }
        sortKey = key;
        draw();
    }

    const headings = columns.map(([heading, key, format]) =>
        h(format ? "th" : "th.text", h("button", { onclick: () => sortBy(key, !!format) }, heading))
    );

    function cell(row, [, key, format], max) {
        if (!format) {
            return h(wideKeys.includes(key) ? "td.text.code.wide" : "td.text", { title: row[key] }, row[key]);
        }
        if (key != sortKey) {
            return h("td", format(row[key]));
        }
        return h("td.lead", { style: { "--share": `${100 * Math.abs(row[key]) / max}%` } }, format(row[key]));
    }

    const matchesQuery = (row) =>
        !query ||
        columns.some(([, key, format]) => !format && (row[key] ?? "").toLowerCase().includes(query));
    const compare = (a, b) => typeof a == "string" ? a.localeCompare(b) : (a ?? 0) - (b ?? 0);

    function showMore() {
        limit += MORE_ROWS;
        draw();
    }

    function draw() {
        const matches = rows.filter(matchesQuery);
        const max = maxOf(matches, (row) => Math.abs(row[sortKey])) || 1;
        if (sortKey) {
            matches.sort((a, b) => direction * compare(a[sortKey], b[sortKey]));
        }
        columns.forEach(([, key], i) => {
            if (key == sortKey) {
                headings[i].setAttribute("aria-sort", direction < 0 ? "descending" : "ascending");
            } else {
                headings[i].removeAttribute("aria-sort");
            }
        });
        const tableRow = (row) => h("tr", columns.map((column) => cell(row, column, max)));
        setChildren(body, matches.slice(0, limit).map(tableRow));
        setChildren(
            footer,
            !matches.length && "Nothing matches.",
            matches.length > limit && [
                `${formatCount(limit)} of ${plural(matches.length, "row")}. `,
                h("button.link", { onclick: showMore }, "Show more"),
            ],
        );
        footer.hidden = !footer.firstChild;
    }

    function filter(text) {
        query = text;
        draw();
    }

    draw();
    return { element: [h(".scroll", h("table", h("thead", h("tr", headings)), body)), footer], filter };
}

// A card that shows one of several tables, with a filter that they share. Options are as in toggleGroup, and
// each value is a function that returns a sortableTable.
function tableCard(options, ...footers) {
    const container = h("div");
    let table;
    let query = "";
    const toggles = toggleGroup("Rows", options, (makeTable) => {
        table = makeTable();
        table.filter(query);
        setChildren(container, table.element);
    });
    const search = searchBox("Filter", (text) => {
        query = text;
        table.filter(query);
    });
    return card(null, h(".tools", toggles, search), container, footers);
}
