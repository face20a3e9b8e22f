// The panel at the side, which describes the model or what is selected in it.
/* global report, sum, mostCommon, byId, html, link, quiet, here, go, placeOfFinding */
/* global titleOf */
/* global counted, countText, bytesText, secondsText, percentText, repeatText, partText */
/* exported showDetails, nodeLink, valueLink, findingLink, insideText, assumptionText */
/* exported profileNote */

const MOST_LISTED = 8;

const nodeLink = (node, text = node.label) => link(text, () => go({ node }));
const valueLink = (value) => link(value.name, () => go({ value }));
const readerLink = (node) => [`${node.op} `, nodeLink(node)];

function findingLink(finding, text) {
  return placeOfFinding(finding) ? link(text, () => go(placeOfFinding(finding))) : text;
}

function graphLink(graph) {
  const [worst] = graph.findings;
  const mark = worst && html("span", { class: `count ${worst.severity}` }, worst.severity);
  return [link(graph.title, () => go({ view: graph.view })), mark];
}

// Empty for the main graph.
function insideText({ owner, title, isFunction }) {
  if (!owner) return isFunction ? `function ${title}` : "";
  return isFunction ? `${title}, called by ${owner.label}` : `${title} of ${owner.label}`;
}

function assumptionText() {
  const sizes = report.sizesTakenAsOne.map((name) => `${name} = 1`).join(", ");
  return sizes && `FLOPs and memory are at ${sizes}. Set other sizes with --dim.`;
}

function profileNote() {
  const severity = report.profile ? "warning" : "error";
  return report.profileNote && html("p", { class: `notice ${severity}` }, report.profileNote);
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
    const showAll = () => element.replaceWith(html("ul", {}, rows(items)));
    element.append(html("li", {}, link(`and ${items.length - MOST_LISTED} more`, showAll)));
  }
  return items.length > 0 && element;
}

const typeLine = (value) => html("code", {}, value.type);
const valueList = (values) => list(values, (value) => [valueLink(value), typeLine(value)]);

// A sum is unknown if any part is.
function costPairs(nodes, weights) {
  const total = (key) => sum(nodes, (node) => node.cost[key]);
  const held = (key, own) => (weights ? sum(weights, (weight) => weight[own] ?? NaN) : total(key));
  const parameters = held("parameters", "parameters");
  const memory = bytesText(held("parameterBytes", "bytes"));
  const table = pairs([
    parameters !== 0 && ["Parameters", `${countText(parameters)} (${memory})`],
    ["FLOPs", countText(total("flops"))],
    ["Reads", bytesText(total("read"))],
    ["Writes", bytesText(total("written"))],
  ]);
  return [table, quiet(assumptionText())];
}

function timeText(seconds) {
  return `${secondsText(seconds)} (${percentText(seconds / report.profile.seconds)})`;
}

// One that is about something else, further in, says where and leads there.
function findingCards(findings, subject) {
  return list(findings, (finding) => {
    const { severity, message, place } = finding;
    const lead = !subject?.findings.includes(finding) && place && [findingLink(finding, place), " "];
    const heading = html("b", {}, `${severity}: `);
    return html("p", { class: `notice finding ${severity}` }, heading, lead, message);
  });
}

function describeStep(step, node) {
  const others = step.nodes.filter((other) => other !== node);
  const isHolder = node.bodies.length > 0;
  return pairs([
    [isHolder ? "Own time" : "Time", timeText(step.seconds)],
    step.calls > 1 && ["Calls", step.calls.toLocaleString("en")],
    ["Kernel", `${step.kernel} (${step.tuned ? "tuned" : "reference"})`],
    step.flops > 0 && ["Speed", `${countText(step.flops / step.seconds)}FLOP/s`],
    step.roofShare !== null && ["Of its roof", percentText(step.roofShare)],
    ["Fused with", list(others, (other) => nodeLink(other, other.op))],
  ]);
}

function describeTime(node) {
  const { steps, cost, ownCost } = node;
  if (node.heat === undefined) {
    return quiet("It did not run: it was computed in advance, removed, or in a branch not taken.");
  }
  const hasParts = cost.seconds > ownCost.seconds || steps.length > 1;
  return [
    hasParts && pairs([["Time in all", timeText(cost.seconds)]]),
    list(steps, (step) => describeStep(step, node)),
  ];
}

function describeOutput(value) {
  const readers = list(value.readers, (reader) => ["→ ", readerLink(reader)]);
  const isResult = value.graph.outputs.includes(value);
  const end = isResult ? "An output of its graph" : !readers && "Nothing reads it";
  return [value.name, typeLine(value), readers, end && html("span", { class: "quiet" }, end)];
}

function describeNode(node) {
  const attributes = node.attributes.map(([name, text]) => [name, html("code", {}, text)]);
  const source = (value) => (value.producer?.box ? nodeLink(value.producer, value.name) : valueLink(value));
  const borrows = node.bodies.some((graph) => graph.owner !== node);
  return [
    html("h2", {}, node.domain ? `${node.domain}.${node.op}` : node.op),
    html("code", { class: "quiet" }, node.name),
    !node.box && quiet("It only gives a constant or sizes, so it is not drawn."),
    findingCards((node.box ?? node).findings, node),
    section("Opens", list(node.bodies, graphLink)),
    borrows && quiet("The function is shown with the shapes and times of its first call."),
    report.profile && section("Profile", describeTime(node)),
    section(
      "Inputs",
      list(node.reads, (value) => [source(value), typeLine(value)]),
    ),
    section("Outputs", list(node.outputs, describeOutput)),
    section("Attributes", pairs(attributes)),
    section("Cost", costPairs([node])),
  ];
}

function roleOf(value) {
  if ("parameters" in value) return "Weight";
  if (value.graph.inputs.includes(value)) return "Input";
  return value.graph.outputs.includes(value) ? "Output" : "Value";
}

function describeValue(value) {
  const { producer, readers, parameters, graph } = value;
  const role = roleOf(value);
  const crosses = graph.owner && (role === "Input" || role === "Output");
  return [
    html("h2", {}, role),
    html("code", { class: "quiet" }, value.name),
    findingCards(value.findings, value),
    pairs([
      ["Type", typeLine(value)],
      role === "Weight" && ["Parameters", `${countText(parameters)} (${bytesText(value.bytes)})`],
    ]),
    section("Made by", producer && readerLink(producer)),
    section(role === "Input" ? "Given by" : "Returned to", crosses && readerLink(graph.owner)),
    section("Read by", list(readers, readerLink) || (role !== "Output" && quiet("Nothing"))),
  ];
}

function describeFolded({ kind, members, nodes, findings }) {
  const isRepeat = kind === "repeat";
  const operators = mostCommon(members[0].nodes, (node) => node.op);
  const seconds = sum(nodes, (node) => node.cost.seconds);
  const about = isRepeat
    ? "The copies have the same operators and wiring. Their shapes and weights may differ."
    : "The graph is too large for one picture, so it is cut where few values cross.";
  const scope = isRepeat ? " of all copies" : "";
  return [
    html("h2", {}, isRepeat ? repeatText(members) : partText(members[0])),
    quiet(about),
    findingCards(findings),
    seconds > 0 && section(`Time${scope}`, timeText(seconds)),
    section(`Cost${scope}`, costPairs(nodes)),
    section(
      isRepeat ? "In each copy" : "Operators",
      pairs(operators.map(([op, some]) => [op, String(some.length)])),
    ),
  ];
}

function describeBox(box) {
  if (box.nodes.length > 0) return describeFolded(box);
  if (box.members.length === 1) return describeValue(box.members[0]);
  const title = box.kind === "inputs" ? "Inputs" : "Outputs";
  return [html("h2", {}, title), findingCards(box.findings), valueList(box.members)];
}

function describeGraph(graph) {
  const seconds = sum(graph.view.nodes, (node) => node.cost.seconds);
  return [
    html("h2", {}, titleOf(graph.view)),
    findingCards(graph.findings),
    section(graph.isFunction ? "Called by" : "Held by", graph.owner && readerLink(graph.owner)),
    report.profile && section("Time", seconds > 0 ? timeText(seconds) : "It did not run."),
    section("Inputs", valueList(graph.inputs)),
    section("Outputs", valueList(graph.outputs)),
  ];
}

function describeModel() {
  const { graphs, nodes, profile } = report;
  const [main] = graphs;
  const outermost = nodes.filter((node) => node.graph === main);
  const functions = graphs.filter((graph) => graph.isFunction && !graph.isCopy);
  const number = (count) => count.toLocaleString("en");
  const inner = nodes.length - outermost.length;
  const undrawn = nodes.filter((node) => !node.box).length;
  const tally = mostCommon(report.findings, (finding) => finding.severity).map(([severity, some]) =>
    counted(some.length, severity),
  );
  const tabLink = (text, tab) => link(text, () => go({ ...here, tab }));
  return [
    html("h2", {}, "Model"),
    pairs([
      ["Nodes", number(nodes.length)],
      inner > 0 && ["Nested", `${number(inner)}, in subgraphs and calls`],
      undrawn > 0 && ["Not drawn", `${number(undrawn)}, which only give constants or sizes`],
      ["Checker", tally.length ? tabLink(tally.join(", "), "Findings") : "No findings"],
      profile && ["Time", tabLink(secondsText(profile.seconds), "Profile")],
    ]),
    profileNote(),
    section("Cost", costPairs(outermost, report.weights)),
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

function describePlace({ node, value, box, view = report.views[0] }) {
  if (node) return describeNode(node);
  if (value) return describeValue(value);
  if (box || !view.isWhole) return describeBox(box ?? view.parent);
  return view === report.views[0] ? describeModel() : describeGraph(view.graph);
}

// With an empty place, it describes the whole model.
function showDetails(place) {
  byId("description").replaceChildren(...html("div", {}, describePlace(place)).childNodes);
  byId("details").scrollTop = 0;
}
