// The tabs, the search and the theme.
/* global report, boxOf, byId, html, graph, showDetails, showNodeDetails, SHEETS */

const MOST_MATCHES = 50;
const tabs = new Map();
const sheets = new Map();

function showTab(name) {
  for (const [other, tab] of tabs) {
    tab.setAttribute("aria-selected", other === name);
    tab.tabIndex = other === name ? 0 : -1;
  }
  byId("graph").hidden = name !== "Graph";
  byId("sheet").hidden = name === "Graph";
  if (name === "Graph") return;
  if (!sheets.has(name)) sheets.set(name, html("div", {}, SHEETS[name]()));
  byId("sheet").setAttribute("aria-label", name);
  byId("sheet").replaceChildren(sheets.get(name));
}

// Shows a node in its picture, if there is one.
function reveal(node) {
  const box = boxOf(node);
  if (box?.view.layout) {
    showTab("Graph");
    graph.select(box, "center");
  }
  showNodeDetails(node);
}

function setUpTabs() {
  const names = ["Graph", ...Object.keys(SHEETS)];
  names.forEach((name, index) => {
    const keydown = ({ key }) => {
      const next = names[index + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? NaN)];
      if (!next) return;
      showTab(next);
      tabs.get(next).focus();
    };
    tabs.set(name, html("button", { role: "tab", click: () => showTab(name), keydown }, name));
  });
  const [worst] = report.findings;
  const count = String(report.findings.length);
  if (worst) tabs.get("Findings").append(html("span", { class: `count ${worst.severity}` }, count));
  byId("tabs").append(...tabs.values());
}

// Every word must occur in a node's operator, its name, or the name of an output or a source that
// it reads. Nodes that have the very name come first.
function findNodes(query) {
  const words = query.split(/\s+/);
  const [exact, others] = [[], []];
  for (const node of report.nodes) {
    node.keys ??= [node, ...node.outputs, ...node.reads.filter((value) => !value.producer)]
      .map(({ name }) => name.toLowerCase())
      .concat(node.op.toLowerCase());
    if (node.keys.includes(query)) exact.push(node);
    else if (words.every((word) => node.keys.some((key) => key.includes(word)))) others.push(node);
  }
  return [...exact, ...others];
}

function setUpSearch() {
  const [input, listbox] = [byId("search"), byId("matches")];
  let [matches, active] = [[], 0];
  const setOpen = (isOpen) => {
    listbox.hidden = !isOpen;
    input.setAttribute("aria-expanded", isOpen);
  };
  const choose = (node) => {
    setOpen(false);
    reveal(node);
  };
  const activate = (index) => {
    if (!matches[index]) return;
    active = index;
    matches.forEach((_, i) => listbox.children[i].setAttribute("aria-selected", i === active));
    input.setAttribute("aria-activedescendant", `match-${active}`);
    listbox.children[active].scrollIntoView({ block: "nearest" });
  };
  const update = () => {
    const query = input.value.trim().toLowerCase();
    const found = query ? findNodes(query) : [];
    matches = found.slice(0, MOST_MATCHES);
    listbox.replaceChildren(
      ...matches.map((node, i) =>
        html(
          "li",
          { id: `match-${i}`, role: "option", click: () => choose(node) },
          html("b", {}, `${node.op} `),
          html("code", {}, node.label),
        ),
      ),
    );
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
    if (event.key === "ArrowDown") activate(active + 1);
    else if (event.key === "ArrowUp") activate(active - 1);
    else if (event.key === "Enter" && matches[active]) choose(matches[active]);
    else if (event.key === "Escape") byId("canvas").focus();
    else return;
    event.preventDefault();
  };
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === input) return;
    event.preventDefault();
    input.focus();
    input.select();
  });
}

function setUpTheme() {
  const { classList } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.onchange = () => classList.toggle("dark", system.matches);
  system.onchange();
  byId("theme").onclick = () => classList.toggle("dark");
}

document.title = `${report.title} · sard report`;
byId("title").textContent = report.title;
setUpTheme();
setUpTabs();
setUpSearch();
graph.show(report.views[0]);
showDetails(null);
showTab("Graph");
