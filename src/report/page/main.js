// The frame of the page: its tabs, its panel, its keys and its theme.
/* global report, byId, html, graph, here, go, followAddress, showDetails, setUpSearch, SHEETS */
/* exported showPlace */

const tabs = new Map();
const sheets = new Map();
// In a narrower window, the panel opens only for something that was asked for.
const isRoomy = () => matchMedia("(min-width: 1000px)").matches;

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

function showPlace(place, options) {
  const isInGraph = place.tab === "Graph";
  if (isInGraph && (place.node || place.value || place.box)) byId("details").hidden = false;
  else if (!isRoomy()) byId("details").hidden = true;
  showDetails(place);
  showTab(place.tab);
  if (isInGraph) graph.show(place, options);
}

function setUpTabs() {
  const names = ["Graph", ...Object.keys(SHEETS)];
  names.forEach((tab, index) => {
    const keydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step || event.altKey || event.metaKey) return;
      event.preventDefault();
      const next = names.at((index + step) % names.length);
      go({ ...here, tab: next });
      tabs.get(next).focus();
    };
    const click = ({ detail }) => {
      go({ ...here, tab });
      if (tab === "Graph" && detail > 0) graph.focus();
    };
    tabs.set(tab, html("button", { role: "tab", click, keydown }, tab));
  });
  const badge = (tab, severity, text) =>
    tabs.get(tab).append(html("span", { class: `count ${severity}` }, text));
  const [worst] = report.findings;
  if (worst) badge("Findings", worst.severity, String(report.findings.length));
  if (report.profileNote && !report.profile) badge("Profile", "error", "!");
  byId("tabs").append(...tabs.values());
}

function setUpPanel() {
  byId("close").onclick = () => (byId("details").hidden = true);
  byId("about").onclick = () => {
    byId("details").hidden = false;
    showDetails({});
  };
}

function setUpKeys() {
  document.addEventListener("keydown", (event) => {
    // AltGr, which some keyboards need for brackets, may count as both Ctrl and Alt.
    const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
    if (isShortcut && !event.getModifierState("AltGraph")) return;
    if (event.key !== "/") return graph.press(event);
    event.preventDefault();
    byId("search").focus();
    byId("search").select();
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
setUpPanel();
setUpSearch();
setUpKeys();
followAddress();
