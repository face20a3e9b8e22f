// Builds elements and formats numbers. A string always becomes a text node, never markup.
/* exported byId, html, svg, link, counted, countText, bytesText, secondsText, percentText */
/* exported quiet, repeatText, partText */

const byId = (id) => document.getElementById(id);

// A property is a listener if it is a function, and else an attribute. Children may be nested.
function filled(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

function html(tag, properties, ...children) {
  return filled(document.createElement(tag), properties, children);
}

function svg(tag, properties, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
}

// A long name may break after a slash.
function link(text, click) {
  const parts = text.split(/(?<=\/)/).map((part) => [part, html("wbr", {})]);
  return html("button", { class: "link", click }, parts);
}

const quiet = (...text) => html("p", { class: "quiet" }, text);

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function repeatText(copies) {
  const { nodes } = copies[0];
  const what = nodes.length === 1 ? nodes[0].op : `block of ${counted(nodes.length, "node")}`;
  return `${copies.length} × ${what}`;
}

function partText({ parent, nodes }) {
  const number = parent.view.boxes.indexOf(parent) + 1;
  return `Part ${number}: ${counted(nodes.length, "node")}`;
}

// Three significant digits, in the first of the units that keeps the number under 1000.
function inUnits(number, units) {
  if (!Number.isFinite(number)) return "?";
  let unit = 0;
  for (; number >= 999.5 && unit + 1 < units.length; ++unit) number /= 1000;
  return Number(number.toPrecision(3)) + units[unit];
}

const countText = (count) => inUnits(count, ["", " k", " M", " G", " T", " P"]);
const bytesText = (bytes) => inUnits(bytes, [" B", " kB", " MB", " GB", " TB"]);
const secondsText = (seconds) => inUnits(seconds * 1e9, [" ns", " µs", " ms", " s"]);
const percentText = (share) => (Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : "?");
