// The tabs that hold tables.
/* global report, sum, mostCommon, html, nodeLink, valueLink, assumptionText, drawRoofline */
/* global countText, bytesText, secondsText, percentText */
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

const remark = (...text) => html("p", { class: "quiet" }, text);

function costTable(rows, columns, nodesOf) {
  const total = (amount) => (row) => sum(nodesOf(row), amount);
  const cost = (key) => total((node) => node.cost?.[key] ?? NaN);
  const time = numberColumn(
    "Time",
    total((node) => node.seconds ?? 0),
    secondsText,
  );
  const costs = [
    numberColumn("Parameters", cost("parameters"), countText),
    numberColumn("FLOPs", cost("flops"), countText),
    numberColumn("Reads", cost("read"), bytesText),
    numberColumn("Writes", cost("written"), bytesText),
  ];
  const inner =
    report.graphs.length > 1 && " A node's cost includes its subgraphs and its function.";
  return [
    remark("Reads and Writes are the memory of the inputs and outputs. ", assumptionText(), inner),
    sortableTable(
      rows,
      [...columns, ...costs, ...(report.profile ? [time] : [])],
      report.profile ? "Time" : "FLOPs",
    ),
  ];
}

const costedNodes = () => report.nodes.filter((node) => node.cost || report.costs.length === 0);

function nodesSheet() {
  const columns = [
    textColumn(
      "Node",
      (node) => node.label,
      (node) => nodeLink(node),
    ),
    textColumn("Operator", (node) => node.op),
    typeColumn("Output", (node) => node.outputs[0]?.type ?? ""),
  ];
  return costTable(costedNodes(), columns, (node) => [node]);
}

function operatorsSheet() {
  const columns = [
    textColumn("Operator", ([op]) => op),
    numberColumn("Nodes", ([, nodes]) => nodes.length, String),
  ];
  return costTable(
    mostCommon(costedNodes(), (node) => node.op),
    columns,
    ([, nodes]) => nodes,
  );
}

function weightsSheet() {
  const weights = report.values.filter((value) => "parameters" in value);
  if (weights.length === 0) return remark("The model has no initializers.");
  const columns = [
    textColumn(
      "Initializer",
      (value) => value.name,
      (value) => valueLink(value),
    ),
    typeColumn("Type", (value) => value.type),
    textColumn("Read by", (value) => [...new Set(value.readers.map((node) => node.op))].join(", ")),
    numberColumn("Parameters", (value) => value.parameters, countText),
    numberColumn("Memory", (value) => value.bytes, bytesText),
  ];
  return sortableTable(weights, columns, "Memory");
}

function profileSheet() {
  const { steps, seconds, conditions } = report.profile;
  const rate = (title, key) =>
    numberColumn(
      title,
      (step) => step[key] / step.seconds / 1e9,
      (n) => n?.toFixed(1),
    );
  const columns = [
    textColumn(
      "Step",
      (step) => step.lead?.label ?? step.name,
      (step) => (step.lead ? nodeLink(step.lead) : step.name),
    ),
    textColumn("Stands for", (step) => step.nodes.map((node) => node.op).join(" + ")),
    textColumn("Kernel", (step) => step.kernel + (step.tuned ? "" : " (reference)")),
    numberColumn("Time", (step) => step.seconds, secondsText),
    numberColumn("Share", (step) => step.seconds / seconds, percentText),
    rate("GFLOP/s", "flops"),
    rate("GB/s", "bytes"),
  ];
  const lines = conditions.map(([name, text]) =>
    html("span", {}, `${name} `, html("code", {}, text)),
  );
  return [
    html("h2", {}, `${secondsText(seconds)} in ${steps.length} steps`),
    html("details", { class: "quiet" }, html("summary", {}, lines[0]), lines.slice(1)),
    drawRoofline(report.profile),
    sortableTable(steps, columns, "Time"),
  ];
}

function findingsSheet() {
  if (report.findings.length === 0) return remark("The checker found no errors and no warnings.");
  return sortableTable(report.findings, [
    textColumn(
      "Severity",
      (row) => row.severity,
      (row) => html("b", { class: row.severity }, row.severity),
    ),
    textColumn(
      "Place",
      (row) => row.place,
      (row) => (row.node ? nodeLink(row.node, row.place) : row.place || "model"),
    ),
    textColumn("Finding", (row) => row.message),
  ]);
}

const SHEETS = {
  Nodes: nodesSheet,
  Operators: operatorsSheet,
  Weights: weightsSheet,
  ...(report.profile && { Profile: profileSheet }),
  Findings: findingsSheet,
};
