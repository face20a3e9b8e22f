// The report's data, with its indices turned into references.
/* exported report, boxOf, boxOfValue, sum, mostCommon, ownBodies */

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

// Past some size, a function's later calls borrow the graph of its first.
const ownBodies = (node) => node.bodies.filter((graph) => graph.owner === node);

// The node, the one that holds or calls its graph, and so on outwards.
function* outwards(node) {
  for (; node; node = node.graph.owner) yield node;
}

function linkGraphs({ nodes, values, graphs, views }) {
  graphs.forEach((graph, index) => {
    graph.inputs = graph.inputs.map((id) => values[id]);
    graph.outputs = graph.outputs.map((id) => values[id]);
    Object.assign(graph, { owner: nodes[graph.owner], view: views[index], findings: [] });
  });
  for (const value of values) {
    Object.assign(value, { graph: graphs[value.graph], readers: [], findings: [] });
  }
  for (const node of nodes) {
    node.reads = node.reads.map((id) => values[id]);
    node.outputs = node.outputs.map((id) => values[id]);
    node.bodies = node.bodies.map((id) => graphs[id]);
    node.label = node.name || node.outputs[0]?.name || node.op;
    Object.assign(node, { graph: graphs[node.graph], findings: [], steps: [] });
    for (const value of new Set(node.reads)) value.readers.push(node);
    for (const value of node.outputs) value.producer = node;
  }
}

function linkViews({ nodes, values, graphs, views }) {
  const linkView = (view) => {
    view.graph = graphs[view.graph];
    view.isWhole = view.graph.view === view;
    view.boxes = view.boxes.map(([kind, ids]) => {
      const pool = { node: nodes, repeat: views, part: views }[kind] ?? values;
      const box = { kind, view, members: ids.map((id) => pool[id]), nodes: [] };
      if (pool === views) box.nodes = box.members.flatMap(linkView);
      if (pool === nodes) box.nodes = box.members;
      for (const member of box.members) {
        if (pool === views) member.parent = box;
        else if (view.graph === member.graph && (pool === nodes || view.isWhole)) member.box = box;
      }
      return box;
    });
    view.edges = view.edges.map(([from, to]) => ({ from: view.boxes[from], to: view.boxes[to] }));
    view.nodes = view.boxes.flatMap((box) => box.nodes);
    return view.nodes;
  };
  for (const graph of graphs) linkView(graph.view);
  for (const graph of graphs) graph.view.parent = graph.owner?.box;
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

function boxOfValue(value) {
  const node = value.producer ?? value.readers[0];
  return value.box ?? (node && boxOf(node));
}

// Boxes and graphs list the findings of all that is inside them, errors first.
function linkFindings({ findings, nodes, values, graphs, views }) {
  for (const view of views) for (const box of view.boxes) box.findings = [];
  const add = (holder, finding) => {
    if (holder && holder.findings.at(-1) !== finding) holder.findings.push(finding);
  };
  const spread = (finding, box, graph) => {
    add(box, finding);
    for (let view = box?.view ?? graph.view; view; view = view.parent?.view) {
      add(view.graph, finding);
      add(view.parent, finding);
    }
  };
  for (const finding of findings) {
    finding.nodes = finding.nodes.map((id) => nodes[id]);
    finding.value = values[finding.value];
    finding.graph = graphs[finding.graph];
    for (const node of finding.nodes) {
      add(node, finding);
      spread(finding, boxOf(node), node.graph);
    }
    add(finding.value, finding);
    if (finding.nodes.length > 0) continue;
    spread(finding, finding.value && boxOfValue(finding.value), finding.graph);
  }
}

// `cost` is with all that is inside a node, and `ownCost` without, so only that may be added up
// over graphs. A weight belongs to the first node that reads it.
function linkCosts({ nodes, values }) {
  const none = { parameters: 0, parameterBytes: 0, seconds: 0, flops: 0, read: 0, written: 0 };
  for (const node of nodes) {
    const work = { flops: node.flops ?? NaN, read: node.read ?? NaN, written: node.written ?? NaN };
    node.cost = { ...none, ...work };
    node.ownCost = { ...none, ...(ownBodies(node).length === 0 && work) };
  }
  report.weights = values.filter((value) => "parameters" in value);
  for (const { readers, parameters, bytes } of report.weights) {
    const reader = readers.find((node) => node.bodies.length === 0) ?? readers[0];
    charge(reader, "parameters", parameters ?? NaN);
    charge(reader, "parameterBytes", bytes ?? NaN);
  }
}

function charge(node, key, amount) {
  if (node) node.ownCost[key] += amount;
  for (const outer of outwards(node)) outer.cost[key] += amount;
}

// A step's time counts for its lead: the node in it that does the most arithmetic.
function linkProfile({ profile, nodes }) {
  profile.seconds = sum(profile.steps, (step) => step.seconds);
  for (const step of profile.steps) {
    step.nodes = [...new Set(step.nodes)].sort((a, b) => a - b).map((id) => nodes[id]);
    step.nodes = step.nodes.filter((node) => node.op !== "Constant");
    step.lead = [...step.nodes].sort((a, b) => b.flops - a.flops)[0] ?? nodes[step.host];
    charge(step.lead, "seconds", step.seconds);
    for (const node of new Set([step.lead, ...step.nodes])) {
      node?.steps.push(step);
      for (const outer of outwards(node)) outer.heat = Math.max(outer.heat ?? 0, step.seconds);
    }
  }
  profile.slowest = profile.steps.reduce((most, step) => Math.max(most, step.seconds), 0);
}

const report = JSON.parse(document.getElementById("data").textContent);
linkGraphs(report);
linkViews(report);
linkFindings(report);
linkCosts(report);
if (report.profile) linkProfile(report);
