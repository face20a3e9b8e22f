// The search for nodes, inputs and weights.
/* global report, byId, html, go, graph, insideText */
/* exported setUpSearch */

const MOST_MATCHES = 50;

// Each has a heading, which is searched too, and names, of which the first is its own.
function searchEntries() {
  const entry = (place, heading, names, { graph }) => {
    const keys = [heading, ...names].map((text) => text.toLowerCase());
    return { place, heading, names, keys, inside: insideText(graph) };
  };
  const ofNode = (node) => {
    const names = new Set([node.label, ...node.outputs.map((value) => value.name)]);
    return entry({ node }, node.op, [...names], node);
  };
  const ofValue = (value) =>
    entry({ value }, "parameters" in value ? "Weight" : "Input", [value.name], value);
  const sources = new Set([...report.graphs.flatMap((one) => one.inputs), ...report.weights]);
  return [...report.nodes.map(ofNode), ...[...sources].map(ofValue)];
}

// Every word must occur. Those that have the very name come first.
function findEntries(entries, query, words) {
  const [exact, others] = [[], []];
  for (const entry of entries) {
    const occurs = (word) => entry.keys.some((key) => key.includes(word));
    if (entry.keys.includes(query)) exact.push(entry);
    else if (words.every(occurs)) others.push(entry);
  }
  return [...exact, ...others];
}

function highlighted(text, words) {
  const literals = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const parts = text.split(new RegExp(`(${literals.join("|")})`, "i"));
  return parts.map((part, i) => (i % 2 ? html("mark", {}, part) : part));
}

// An output is shown if it matches a word that nothing before it does.
function describeMatch({ heading, names, keys, inside }, words) {
  const isNeeded = (i) => words.some((word) => keys.findIndex((key) => key.includes(word)) === i);
  const [name, ...outputs] = names.filter((_, i) => i === 0 || isNeeded(i + 1));
  const code = (text) => html("code", {}, highlighted(text, words));
  return [
    html("b", {}, highlighted(heading, words), " "),
    code(name),
    outputs.map((output) => [" makes ", code(output)]),
    inside && html("span", { class: "quiet" }, ` in ${inside}`),
  ];
}

function setUpSearch() {
  const [input, listbox] = [byId("search"), byId("matches")];
  let [entries, matches, active] = [null, [], 0];
  const setOpen = (isOpen) => {
    listbox.hidden = !isOpen;
    input.setAttribute("aria-expanded", isOpen);
  };
  const choose = ({ place }) => {
    go(place);
    graph.focus();
  };
  const activate = (index) => {
    if (!matches[index]) return;
    active = index;
    matches.forEach((_, i) => listbox.children[i].setAttribute("aria-selected", i === active));
    input.setAttribute("aria-activedescendant", `match-${active}`);
    listbox.children[active].scrollIntoView({ block: "nearest" });
  };
  const update = () => {
    entries ??= searchEntries();
    const query = input.value.trim().toLowerCase();
    const words = query.split(/\s+/);
    const found = query ? findEntries(entries, query, words) : [];
    matches = found.slice(0, MOST_MATCHES);
    const option = (match, i) => {
      const properties = { id: `match-${i}`, role: "option", click: () => choose(match) };
      return html("li", properties, describeMatch(match, words));
    };
    listbox.replaceChildren(...matches.map(option));
    const left = found.length - matches.length;
    const rest = left ? `and ${left} more: add a word to narrow the search` : "Nothing matches.";
    if (left || !found.length) listbox.append(html("li", { class: "quiet" }, rest));
    setOpen(query !== "");
    activate(0);
  };
  input.oninput = input.onfocus = update;
  input.onblur = () => setOpen(false);
  listbox.onmousedown = (event) => event.preventDefault(); // The input keeps the focus.
  input.onkeydown = (event) => {
    event.stopPropagation(); // What is typed here is not for the graph.
    if (event.key === "ArrowDown") activate(active + 1);
    else if (event.key === "ArrowUp") activate(active - 1);
    else if (event.key === "Enter" && matches[active]) choose(matches[active]);
    else if (event.key === "Escape") input.blur();
    else return;
    event.preventDefault();
  };
}
