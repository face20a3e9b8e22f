// The tabs that hold tables.
/* global report, sum, mostCommon, html, nodeLink, valueLink, findingLink, drawRoofline */
/* global quiet, insideText, assumptionText, profileNote */
/* global counted, countText, bytesText, secondsText, percentText */
/* exported SHEETS */

const PAGE_ROWS = 200;
const collator = new Intl.Collator("en", { numeric: true });

// `value` gives what a row is sorted by, and `show` what its cell holds.
const textColumn = (title, value, show = value) => ({ title, value, show });
const typeColumn = (title, value) =>
  textColumn(title, value, (row) => html("code", {}, value(row)));

function numberColumn(title, value, format) {
  const show = (row) => (value(row) === 0 ? "–" : format(value(row)));
  return { title, value, show, isNumber: true };
}

// Unknown numbers come last, whichever way the others go.
function sortedRows(rows, { value, isNumber }, direction) {
  const rank = (row) => (Number.isFinite(value(row)) ? value(row) : direction * Infinity);
  return [...rows].sort((a, b) => {
    return direction * (isNumber ? rank(a) - rank(b) || 0 : collator.compare(value(a), value(b)));
  });
}

function sortableTable(rows, columns, firstSortedBy) {
  const body = html("tbody", {});
  let [order, sortedBy, direction, largest] = [rows, null, 1, 0];
  const cell = (row, column) => {
    const element = html("td", { class: column.isNumber ? "number" : "" }, column.show(row));
    if (column === sortedBy && largest > 0) {
      element.style.setProperty("--bar", `${(100 * column.value(row)) / largest || 0}%`);
    }
    return element;
  };
  const addPage = () => {
    const page = order.slice(body.rows.length, body.rows.length + PAGE_ROWS);
    body.append(
      ...page.map((row) =>
        html(
          "tr",
          {},
          columns.map((column) => cell(row, column)),
        ),
      ),
    );
    more.hidden = body.rows.length === rows.length;
    more.textContent = `Show more (${rows.length - body.rows.length} left)`;
  };
  const more = html("button", { click: addPage });
  const sortBy = (column) => {
    const usual = column.isNumber ? -1 : 1;
    direction = column === sortedBy ? -direction : usual;
    sortedBy = column;
    order = sortedRows(rows, column, direction);
    largest =
      column.isNumber && rows.reduce((most, row) => Math.max(most, column.value(row) || 0), 0);
    for (const head of heads) head.removeAttribute("aria-sort");
    heads[columns.indexOf(column)].setAttribute(
      "aria-sort",
      direction > 0 ? "ascending" : "descending",
    );
    body.replaceChildren();
    addPage();
  };
  const heads = columns.map((column) => {
    const button = html("button", { click: () => sortBy(column) }, column.title);
    return html("th", { class: column.isNumber ? "number" : "", scope: "col" }, button);
  });
  const first = columns.find((column) => column.title === firstSortedBy);
  if (first) sortBy(first);
  else addPage();
  return [html("table", {}, html("thead", {}, html("tr", {}, heads)), body), more];
}

// Left out if everything is in the main graph.
function insideColumns(graphOf) {
  const text = (row) => (graphOf(row) ? insideText(graphOf(row)) : "");
  return report.graphs.length > 1 ? [textColumn("Inside", text)] : [];
}

function costTable(rows, columns, costsOf, aboutNesting) {
  const column = (title, key, format) =>
    numberColumn(title, (row) => sum(costsOf(row), (cost) => cost[key]), format);
  const costs = [
    column("Parameters", "parameters", countText),
    column("FLOPs", "flops", countText),
    column("Reads", "read", bytesText),
    column("Writes", "written", bytesText),
    ...(report.profile ? [column("Time", "seconds", secondsText)] : []),
  ];
  const oneTurn = " In a Loop or a Scan, a node's FLOPs and memory are those of one turn. ";
  return [
    quiet(
      "Reads and Writes are the memory of the inputs and outputs. ",
      report.graphs.length > 1 && aboutNesting + oneTurn,
      assumptionText(),
    ),
    sortableTable(rows, [...columns, ...costs], report.profile ? "Time" : "FLOPs"),
  ];
}

function nodesSheet() {
  const columns = [
    textColumn(
      "Node",
      (node) => node.label,
      (node) => nodeLink(node),
    ),
    textColumn("Operator", (node) => node.op),
    ...insideColumns((node) => node.graph),
    typeColumn("Output", (node) => node.outputs[0]?.type ?? ""),
  ];
  const about = "A node's row includes its subgraphs and its function.";
  return costTable(report.nodes, columns, (node) => [node.cost], about);
}

function operatorsSheet() {
  const columns = [
    textColumn("Operator", ([op]) => op),
    numberColumn("Nodes", ([, nodes]) => nodes.length, String),
  ];
  const about = "Nodes in calls and in every branch count under their own operators.";
  const costsOf = ([, nodes]) => nodes.map((node) => node.ownCost);
  const rows = mostCommon(report.nodes, (node) => node.op);
  return costTable(rows, columns, costsOf, about);
}

function weightsSheet() {
  if (report.weights.length === 0) return quiet("The model has no weights.");
  const columns = [
    textColumn("Weight", (value) => value.name, valueLink),
    typeColumn("Type", (value) => value.type),
    textColumn("Read by", (value) => [...new Set(value.readers.map((node) => node.op))].join(", ")),
    numberColumn("Parameters", (value) => value.parameters, countText),
    numberColumn("Memory", (value) => value.bytes, bytesText),
    textColumn("Held in", (value) => (value.producer ? "Constant" : "initializer")),
    ...insideColumns((value) => value.graph),
  ];
  return sortableTable(report.weights, columns, "Memory");
}

function profileSheet() {
  if (!report.profile) return profileNote();
  const { steps, seconds, conditions, roofs, roofShare } = report.profile;
  const rate = (title, key) =>
    numberColumn(
      title,
      (step) => step[key] / step.seconds / 1e9,
      (n) => n?.toFixed(1),
    );
  const callsColumn = numberColumn(
    "Calls",
    (step) => step.calls,
    (calls) => calls.toLocaleString("en"),
  );
  const columns = [
    textColumn(
      "Step",
      (step) => step.lead?.label ?? step.name,
      (step) => (step.lead ? nodeLink(step.lead) : step.name),
    ),
    textColumn("Stands for", (step) => step.nodes.map((node) => node.op).join(" + ")),
    ...insideColumns((step) => step.lead?.graph),
    textColumn("Kernel", (step) => step.kernel + (step.tuned ? "" : " (reference)")),
    ...(steps.some((step) => step.calls > 1) ? [callsColumn] : []),
    numberColumn("Time", (step) => step.seconds, secondsText),
    numberColumn("Share", (step) => step.seconds / seconds, percentText),
    rate("GFLOP/s", "flops"),
    rate("GB/s", "bytes"),
    ...(roofs ? [numberColumn("Of roof", (step) => step.roofShare ?? 0, percentText)] : []),
  ];
  const lines = conditions.map(([name, text]) =>
    html("span", {}, `${name} `, html("code", {}, text)),
  );
  const reach = roofShare !== null && `, at ${percentText(roofShare)} of the roofline`;
  return [
    html("h2", {}, `${secondsText(seconds)} in ${counted(steps.length, "step")}`, reach),
    html("details", { class: "quiet" }, html("summary", {}, lines[0]), lines.slice(1)),
    profileNote(),
    drawRoofline(report.profile),
    sortableTable(steps, columns, "Time"),
  ];
}

function findingsSheet() {
  if (report.findings.length === 0) return quiet("The checker found no errors and no warnings.");
  const placeText = ({ place, nodes, value, graph }) =>
    place || nodes[0]?.label || value?.name || insideText(graph) || "model";
  const [table, more] = sortableTable(report.findings, [
    textColumn(
      "Severity",
      (row) => row.severity,
      (row) => html("b", { class: row.severity }, row.severity),
    ),
    textColumn("Place", placeText, (row) => findingLink(row, placeText(row))),
    textColumn("Finding", (row) => row.message),
  ]);
  table.classList.add("findings");
  return [table, more];
}

const SHEETS = {
  Nodes: nodesSheet,
  Operators: operatorsSheet,
  Weights: weightsSheet,
  ...((report.profile || report.profileNote) && { Profile: profileSheet }),
  Findings: findingsSheet,
};
