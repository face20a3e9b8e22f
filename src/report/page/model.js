// The report's data, with its indices turned into references.
/* exported report, boxOf, sum, mostCommon */

function sum(items, amount) {
  return items.reduce((total, item) => total + amount(item), 0);
}

// The distinct keys, each with its items, the most frequent first.
function mostCommon(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return [...groups].sort((a, b) => b[1].length - a[1].length);
}

function linkNodes({ nodes, values, views, costs, findings }) {
  for (const value of values) value.readers = [];
  nodes.forEach((node, index) => {
    node.reads = node.reads.map((id) => values[id]);
    node.outputs = node.outputs.map((id) => values[id]);
    node.bodies = node.bodies.map((id) => views[id]);
    node.label = node.name || node.outputs[0]?.name || node.op;
    node.cost = costs[index + 1];
    node.findings = [];
    for (const value of new Set(node.reads)) value.readers.push(node);
    for (const value of node.outputs) value.producer = node;
  });
  for (const finding of findings) {
    finding.node = nodes[finding.node];
    finding.node?.findings.push(finding);
  }
}

function linkViews({ nodes, values, graphs, views, layouts }) {
  views.forEach((view, index) => {
    view.layout = layouts[view.layout];
    view.graph = graphs[index];
    view.boxes = view.boxes.map(([kind, ids]) => {
      const pool = { node: nodes, repeat: views }[kind] ?? values;
      return { kind, view, members: ids.map((id) => pool[id]), nodes: [] };
    });
  });
  // The copies of a block come after the graph that holds them, so this meets them first.
  for (const view of [...views].reverse()) {
    for (const box of view.boxes) {
      if (box.kind === "node") box.nodes = box.members;
      if (box.kind === "repeat") box.nodes = box.members.flatMap((copy) => copy.nodes);
      for (const member of box.members) member[box.kind === "repeat" ? "parent" : "box"] = box;
    }
    view.nodes = view.boxes.flatMap((box) => box.nodes);
  }
  graphs.forEach((graph, index) => {
    graph.inputs = graph.inputs.map((id) => values[id]);
    graph.outputs = graph.outputs.map((id) => values[id]);
    views[index].parent = nodes[graph.owner]?.box;
  });
}

// A node that is not drawn, such as a constant, is found at the nearest reader that is.
function boxOf(node) {
  const found = new Set([node]);
  for (const next of found) {
    if (next.box) return next.box;
    for (const value of next.outputs) for (const reader of value.readers) found.add(reader);
  }
  return null;
}

// A node shows the findings of what it holds or calls, too.
function spreadFindings({ findings }) {
  for (const { node, severity } of findings) {
    for (let box = node && boxOf(node); box; box = box.view.parent) {
      if (box.severity !== "error") box.severity = severity;
    }
  }
}

// A step's time counts for its lead: the node in it that does the most arithmetic.
function linkProfile({ profile, nodes }) {
  profile.seconds = sum(profile.steps, (step) => step.seconds);
  const flops = (node) => node.cost?.flops ?? 0;
  for (const step of profile.steps) {
    step.nodes = [...new Set(step.nodes)].sort((a, b) => a - b).map((id) => nodes[id]);
    step.nodes = step.nodes.filter((node) => node.op !== "Constant");
    step.lead = [...step.nodes].sort((a, b) => flops(b) - flops(a))[0];
    for (const node of step.nodes) node.step = step;
    if (step.lead) step.lead.seconds = (step.lead.seconds ?? 0) + step.seconds;
  }
}

const report = JSON.parse(document.getElementById("data").textContent);
linkNodes(report);
linkViews(report);
spreadFindings(report);
if (report.profile) linkProfile(report);
