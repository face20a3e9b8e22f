// Where the reader is. The address holds that, so Back, reload and links work.
/* global report, boxOf, boxOfValue, showPlace, SHEETS */
/* exported here, go, placeOfBox, placeOfFinding, followAddress */

// A place has a tab and a view. What is selected there, if anything, is a node, a value or a box.
let here = null;

// In a notebook's frame, the history is the notebook's.
const ownsHistory = location.protocol !== "about:";

const NAMED = {
  node: (name) => report.nodes.filter((node) => node.label === name),
  value: (name) => report.values.filter((value) => value.name === name),
};

function completed(place) {
  const { node, value } = place;
  const box = place.box ?? (node ? boxOf(node) : value && boxOfValue(value));
  const view = box?.view ?? place.view ?? (node ?? value)?.graph.view ?? report.views[0];
  return { tab: place.tab ?? "Graph", node, value, box, view };
}

const placeOfBox = (box) => (box.kind === "node" ? { node: box.nodes[0] } : { box });

// Nothing for one about the whole model. Of a fault in every call, it prefers the call on show.
function placeOfFinding({ nodes, value, graph }) {
  const isNear = (node) => node.graph === here.view.graph || node.graph.owner === here.node;
  if (nodes.length > 0) return { node: nodes.find(isNear) ?? nodes[0] };
  if (value) return { value };
  return graph === report.graphs[0] ? null : { view: graph.view };
}

function addressOf({ tab, node, value, box, view }) {
  const parts = new URLSearchParams();
  if (tab !== "Graph") parts.set("tab", tab);
  if (node || value) {
    const [key, name] = node ? ["node", node.label] : ["value", value.name];
    const index = NAMED[key](name).indexOf(node ?? value);
    parts.set(key, name);
    if (index > 0) parts.set("nth", index + 1);
  } else {
    if (view !== report.views[0]) parts.set("view", report.views.indexOf(view));
    if (box) parts.set("box", view.boxes.indexOf(box));
  }
  return `#${parts.toString().replaceAll("%2F", "/")}`;
}

// What the address names but the model lacks is passed over.
function placeOfAddress() {
  const parts = new URLSearchParams(location.hash.slice(1));
  const named = (key) => NAMED[key](parts.get(key))[(parts.get("nth") ?? 1) - 1];
  const view = report.views[Number(parts.get("view"))];
  const box = parts.has("box") ? view?.boxes[Number(parts.get("box"))] : null;
  const tab = Object.keys(SHEETS).find((name) => name === parts.get("tab"));
  return { tab, view, ...(box ? placeOfBox(box) : { node: named("node"), value: named("value") }) };
}

function arrive(place, options) {
  here = completed(place);
  showPlace(here, options);
}

// `isNearby` is for a step within a view, which scrolls little and is no stop for Back.
function go(place, options = {}) {
  const before = here;
  arrive(place, options);
  const address = addressOf(here);
  if (!ownsHistory || address === addressOf(before)) return;
  const replaces = options.isNearby && before.box && before.view === here.view;
  history[replaces ? "replaceState" : "pushState"](null, "", address);
}

function followAddress() {
  const follow = () => arrive(placeOfAddress(), {});
  addEventListener("popstate", follow);
  follow();
}
