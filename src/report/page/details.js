// The panel at the side, which describes the model or what is selected in it.
/* global report, sum, mostCommon, byId, html, link, graph, reveal, showTab */
/* global counted, countText, bytesText, secondsText, percentText, repeatText */
/* exported showDetails, showNodeDetails, nodeLink, valueLink, assumptionText */

const MOST_LISTED = 8;

const nodeLink = (node, text = node.label) => link(text, () => reveal(node));

// Leads to the node that makes the value or, failing that, to the first that reads it.
function valueLink(value, node = value.producer ?? value.readers[0]) {
  return node ? nodeLink(node, value.name) : value.name;
}

function graphLink(view) {
  return link(view.graph.title, () => {
    showTab("Graph");
    graph.open(view);
  });
}

function assumptionText() {
  const sizes = report.sizesTakenAsOne.map((name) => `${name} = 1`).join(", ");
  return sizes && `FLOPs and memory are at ${sizes}. Set other sizes with --dim.`;
}

function section(title, content) {
  return content && [html("h3", {}, title), content];
}

function pairs(rows) {
  const shown = rows.filter((row) => row && row[1]);
  const cells = shown.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);
  return shown.length > 0 && html("dl", {}, cells);
}

function list(items, describe) {
  const rows = (some) => some.map((item) => html("li", {}, describe(item)));
  const element = html("ul", {}, rows(items.slice(0, MOST_LISTED)));
  if (items.length > MOST_LISTED) {
    const showAll = () => element.replaceChildren(html("li", {}, html("ul", {}, rows(items))));
    element.append(html("li", {}, link(`and ${items.length - MOST_LISTED} more`, showAll)));
  }
  return items.length > 0 && element;
}

function valueList(values, name = valueLink) {
  return list(values, (value) => [name(value), html("code", {}, value.type)]);
}

// The sum of the costs is unknown if any part is.
function costPairs(costs) {
  if (costs.length === 0 || !costs[0]) return null;
  const total = (key) => sum(costs, (cost) => cost[key] ?? NaN);
  const parameters = `${countText(total("parameters"))} (${bytesText(total("parameterBytes"))})`;
  const table = pairs([
    total("parameters") > 0 && ["Parameters", parameters],
    ["FLOPs", countText(total("flops"))],
    ["Reads", bytesText(total("read"))],
    ["Writes", bytesText(total("written"))],
  ]);
  return [table, html("p", { class: "quiet" }, assumptionText())];
}

function timeText(seconds) {
  return `${secondsText(seconds)} (${percentText(seconds / report.profile.seconds)})`;
}

function findingCards(findings) {
  return findings.slice(0, MOST_LISTED).map(({ severity, message }) => {
    return html("p", { class: `finding ${severity}` }, html("b", {}, `${severity}: `), message);
  });
}

function describeStep(node) {
  const { step } = node;
  if (!step) {
    return (
      node.cost &&
      html(
        "p",
        { class: "quiet" },
        "No step stands for this node: it was " + "computed in advance, removed or inlined.",
      )
    );
  }
  const others = step.nodes.filter((other) => other !== node);
  return pairs([
    ["Time", timeText(step.seconds)],
    ["Kernel", `${step.kernel} (${step.tuned ? "tuned" : "reference"})`],
    step.flops > 0 && ["Speed", `${countText(step.flops / step.seconds)}FLOP/s`],
    ["Fused with", list(others, (other) => nodeLink(other, other.op))],
  ]);
}

function describeNode(node) {
  const readers = [...new Set(node.outputs.flatMap((value) => value.readers))];
  const source = (value) => (value.producer ? valueLink(value) : value.name);
  const attributes = node.attributes.map(([name, text]) => [name, html("code", {}, text)]);
  const hidden = node.reads.flatMap(({ producer }) =>
    producer?.box ? [] : (producer?.findings ?? []),
  );
  return [
    html("h2", {}, node.domain ? `${node.domain}.${node.op}` : node.op),
    html("code", { class: "quiet" }, node.name),
    !node.box &&
      html("p", { class: "quiet" }, "It only gives a constant or sizes, so it is not drawn."),
    findingCards([...node.findings, ...hidden]),
    section("Opens", list(node.bodies, graphLink)),
    report.profile && section("Profile", describeStep(node)),
    section("Inputs", valueList(node.reads, source)),
    section(
      "Outputs",
      valueList(node.outputs, (value) => value.name),
    ),
    section("Attributes", pairs(attributes)),
    section("Cost", costPairs([node.cost])),
    section(
      "Read by",
      list(readers, (reader) => [`${reader.op} `, nodeLink(reader)]),
    ),
  ];
}

function describeRepeat({ members, nodes }) {
  const operators = mostCommon(members[0].nodes, (node) => node.op);
  const seconds = sum(nodes, (node) => node.seconds ?? 0);
  const faulty = nodes.filter((node) => node.findings.length > 0);
  return [
    html("h2", {}, repeatText(members)),
    html(
      "p",
      { class: "quiet" },
      "The copies have the same operators and wiring. Their shapes, " +
        "attributes and weights may differ.",
    ),
    section(
      "Nodes with findings",
      list(faulty, (node) => nodeLink(node)),
    ),
    seconds > 0 && section("Time of all copies", timeText(seconds)),
    section("Cost of all copies", costPairs(nodes.map((node) => node.cost))),
    section("In each copy", pairs(operators.map(([op, some]) => [op, String(some.length)]))),
  ];
}

function describeModel() {
  const [main] = report.graphs;
  const functions = report.views.filter((view) => view.graph?.isFunction);
  const undrawn = report.nodes.filter((node) => !node.box).length;
  const tally = mostCommon(report.findings, (finding) => finding.severity).map(([severity, some]) =>
    counted(some.length, severity),
  );
  return [
    html("h2", {}, "Model"),
    pairs([
      ["Nodes", report.nodes.length.toLocaleString("en")],
      undrawn > 0 && [
        "Not drawn",
        `${undrawn.toLocaleString("en")}, which only give constants or sizes`,
      ],
      ["Checker", tally.length ? link(tally.join(", "), () => showTab("Findings")) : "No findings"],
      report.profile && ["Time", secondsText(report.profile.seconds)],
    ]),
    section("Cost", costPairs(report.costs.slice(0, 1))),
    section("Inputs", valueList(main.inputs)),
    section("Outputs", valueList(main.outputs)),
    section("Functions", list(functions, graphLink)),
    section("File", pairs(report.facts.map(([name, text]) => [name, text.trim()]))),
    section(
      "Keys",
      pairs([
        ["/", "Search"],
        ["Arrows", "Move in the graph"],
        ["Enter, Esc", "Open or leave a block"],
        ["[ ]", "Previous or next copy"],
        ["+ − 0", "Zoom, or Ctrl and the wheel"],
      ]),
    ),
  ];
}

function fillDetails(content, canClose) {
  const click = () => {
    graph.mark(null);
    showDetails(null);
  };
  const title = "Back to the model";
  const close =
    canClose && html("button", { class: "close", title, "aria-label": title, click }, "×");
  byId("details").replaceChildren(...html("div", {}, close, content).childNodes);
  byId("details").scrollTop = 0;
}

function showNodeDetails(node) {
  fillDetails(describeNode(node), true);
}

// With no box, it describes the whole model.
function showDetails(box) {
  if (!box) fillDetails(describeModel(), false);
  else if (box.kind === "node") showNodeDetails(box.nodes[0]);
  else if (box.kind === "repeat") fillDetails(describeRepeat(box), true);
  else
    fillDetails(
      [html("h2", {}, box.kind === "inputs" ? "Inputs" : "Outputs"), valueList(box.members)],
      true,
    );
}
