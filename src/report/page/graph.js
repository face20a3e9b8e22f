// Draws one view of the graph, where Graphviz placed its boxes, and moves around in it.
/* global report, sum, mostCommon, byId, html, svg, link, counted, secondsText, showDetails */
/* global repeatText */
/* exported graph */

const MARGIN = 24;
const FAMILIES = Object.entries({
  product: /Conv|MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN/,
  activation: /elu$|Sigmoid|Tanh|Clip|Swish|Softplus|Erf|Mish/i,
  statistic: /Norm|Softmax|Pool|Reduce/,
});

// Reads Graphviz's plain format, which counts in inches, upwards.
function parseLayout(text) {
  const lines = text.split(";").map((line) => line.split(" "));
  const [width, height] = lines[0].slice(2).map((inches) => inches * 72 + 2 * MARGIN);
  const point = (x, y) => [x * 72 + MARGIN, height - MARGIN - y * 72];
  const layout = { width, height, places: [], edges: [] };
  for (const [kind, ...words] of lines) {
    const [first, second, ...rest] = words.map(Number);
    if (kind === "node") {
      const [x, y] = point(second, rest[0]);
      layout.places[first] = { x, y, width: rest[1] * 72, height: rest[2] * 72 };
    } else if (kind === "edge") {
      const at = (_, i) => point(rest[2 * i + 1], rest[2 * i + 2]).join(",");
      const [start, ...curve] = Array.from({ length: rest[0] }, at);
      layout.edges.push({ from: first, to: second, path: `M${start}C${curve.join(" ")}` });
    }
  }
  return layout;
}

function secondsOf(box) {
  if (box.kind === "node") return box.nodes[0].step?.seconds ?? 0;
  return sum(box.nodes, (node) => node.seconds ?? 0);
}

// What a box says: a label with a note beside it, and a line below.
function wordsOf(box) {
  const [first] = box.members;
  const count = box.members.length;
  if (box.kind === "repeat") {
    const operators = mostCommon(first.nodes, (node) => node.op).map(([op]) => op);
    return {
      label: repeatText(box.members),
      note: secondsOf(box) ? secondsText(secondsOf(box)) : "",
      line: first.nodes.length > 1 ? operators.join(" ") : "",
    };
  }
  if (box.kind !== "node") {
    if (count === 1) return { label: first.name, line: first.type };
    return { label: `${count} ${box.kind}`, line: `${first.name}, …` };
  }
  const more = first.outputs.length > 1 ? ` +${first.outputs.length - 1}` : "";
  const time = first.step?.lead === first ? secondsText(first.seconds) : "fused";
  return {
    label: first.op + (first.bodies.length ? " ›" : ""),
    note: first.step ? time : "",
    line: (first.outputs[0]?.type ?? "") + more,
  };
}

function classesOf(box) {
  const classes = ["box", box.kind, box.severity ?? ""];
  if (box.kind !== "node") return classes;
  const [node] = box.nodes;
  const family = FAMILIES.find(([, pattern]) => pattern.test(node.op))?.[0];
  if (node.bodies.length) return [...classes, "nesting"];
  if (!report.profile) return [...classes, family ?? ""];
  return [...classes, node.cost && !node.step ? "idle" : ""];
}

function drawBox(box, slowest) {
  const { x, y, width, height } = box.place;
  const { label, note, line } = wordsOf(box);
  const isRepeat = box.kind === "repeat";
  const [stack, left] = [isRepeat ? 6 : 0, box.nodes.length ? 11 : 16];
  const frame = { width: width - stack, height: height - stack, rx: box.nodes.length ? 6 : 18 };
  const fit = (text, room) => {
    const letters = Math.floor(room / 6.7);
    return text.length > letters ? `${text.slice(0, letters - 1)}…` : text;
  };
  const room = frame.width - left - 6;
  const element = svg(
    "g",
    {
      class: classesOf(box).join(" "),
      transform: `translate(${x - width / 2},${y - height / 2})`,
      role: "button",
      tabindex: -1,
      "aria-label": `${label}, ${line}`,
      click: () => (isRepeat ? graph.enter(box) : graph.select(box)),
      dblclick: () => graph.enter(box),
    },
    svg("title", {}, `${box.kind === "node" ? box.nodes[0].label : label}\n${line}`),
    isRepeat && [6, 3].map((shift) => svg("rect", { ...frame, x: shift, y: shift })),
    svg("rect", frame),
    svg("path", { class: "stripe", d: `M4,8V${height - 8}` }),
    svg("text", { class: "label", x: left, y: 18 }, fit(label, room - (note ? 50 : 0))),
    note && svg("text", { class: "note", x: frame.width - 9, y: 18 }, note),
    svg("text", { class: "shape", x: left, y: 33 }, fit(line, room)),
    isRepeat && svg("text", { class: "hint", x: left, y: 48 }, "Open ›"),
    box.severity && svg("circle", { cx: frame.width, r: 8 }),
    box.severity && svg("text", { class: "mark", x: frame.width, y: 5 }, "!"),
  );
  if (slowest > 0) element.style.setProperty("--heat", `${(100 * heatOf(box)) / slowest}%`);
  return element;
}

// A repeat is as hot as its slowest step, so that it does not drown the nodes around it.
function heatOf(box) {
  return box.nodes.reduce((most, node) => Math.max(most, node.step?.seconds ?? 0), 0);
}

function drawEdge(edge) {
  const stepOf = (box) => box.kind === "node" && box.nodes[0].step;
  const isFused = stepOf(edge.from) && stepOf(edge.from) === stepOf(edge.to);
  return svg("path", { class: isFused ? "edge fused" : "edge", d: edge.path });
}

function titleOf(view) {
  if (view === report.views[0]) return "Main graph";
  if (!view.graph) return `Block of ${counted(view.nodes.length, "node")}`;
  if (view.graph.isFunction) return `Function ${view.graph.title}`;
  return `${view.parent?.nodes[0].op ?? ""} ${view.graph.title}`;
}

class Graph {
  canvas = byId("canvas");
  view = null;
  selected = null;
  picture = null;
  edges = [];
  scale = 1;

  constructor() {
    byId("legend").hidden = !report.profile;
    byId("zoom-in").onclick = () => this.zoom(this.scale * 1.25);
    byId("zoom-out").onclick = () => this.zoom(this.scale / 1.25);
    byId("zoom-fit").onclick = () => this.fit();
    this.canvas.addEventListener("keydown", (event) => this.press(event));
    this.canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(this.scale * Math.exp(-event.deltaY / 300), event);
    });
    this.canvas.addEventListener("mousemove", (event) => {
      if (event.buttons !== 1 || !this.picture?.contains(event.target)) return;
      this.canvas.scrollBy(-event.movementX, -event.movementY);
    });
  }

  show(view) {
    if (view === this.view) return;
    Object.assign(this, { view, selected: null, picture: null, edges: [] });
    this.drawToolbar();
    if (!view.layout) {
      this.canvas.replaceChildren(html("p", {}, report.layoutFault));
      return;
    }
    const { width, height, places, edges } = parseLayout(view.layout);
    const slowest = heatOf({ nodes: report.views[0].nodes });
    view.boxes.forEach((box, index) => {
      box.place = places[index];
      box.element = drawBox(box, slowest);
    });
    this.edges = edges.map(({ from, to, path }) => {
      const edge = { from: view.boxes[from], to: view.boxes[to], path };
      return { ...edge, element: drawEdge(edge) };
    });
    const arrow = {
      id: "arrow",
      markerUnits: "userSpaceOnUse",
      refX: 7,
      refY: 3.5,
      orient: "auto",
    };
    this.picture = svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}` },
      svg(
        "marker",
        { ...arrow, markerWidth: 7, markerHeight: 7 },
        svg("path", { d: "M0,0L7,3.5L0,7" }),
      ),
      this.edges.map((edge) => edge.element),
      view.boxes.map((box) => box.element),
    );
    this.canvas.replaceChildren(this.picture);
    this.size = { width, height };
    this.zoom(Math.min(1, Math.max(0.85, this.canvas.clientWidth / width)));
    const start =
      view.boxes.find((box) => box.members.includes(view.graph?.inputs[0])) ?? this.topmost();
    this.canvas.scrollTo(0, 0);
    start?.element.scrollIntoView({ block: "center", inline: "center" });
  }

  drawToolbar() {
    const trail = [html("b", {}, titleOf(this.view))];
    for (let view = this.view; view !== report.views[0];) {
      const { parent } = view;
      view = parent?.view ?? report.views[0];
      const outer = view;
      trail.unshift(link(titleOf(outer), () => this.leave(outer, parent)));
    }
    byId("trail").replaceChildren(...trail);
    byId("copies").replaceChildren();
    if (this.view.graph) return;
    const copies = this.view.parent.members;
    const index = copies.indexOf(this.view);
    const button = (text, title, step) => {
      const element = html(
        "button",
        { title, "aria-label": title, click: () => this.turn(step) },
        text,
      );
      element.disabled = !copies[index + step];
      return element;
    };
    const position = ` copy ${index + 1} of ${copies.length} `;
    byId("copies").append(
      button("‹", "Previous copy ([)", -1),
      position,
      button("›", "Next copy (])", 1),
    );
  }

  topmost() {
    return [...this.view.boxes].sort((a, b) => a.place.y - b.place.y)[0];
  }

  select(box, scroll = "nearest") {
    this.show(box.view);
    this.mark(box);
    showDetails(box);
    if (!this.picture) return;
    box.element.focus({ preventScroll: true });
    box.element.scrollIntoView({ block: scroll, inline: scroll });
  }

  mark(box) {
    this.selected?.element?.classList.remove("selected");
    this.selected = box;
    box?.element?.classList.add("selected");
    for (const { from, to, element } of this.edges) {
      element.classList.toggle("near", from === box || to === box);
    }
  }

  open(view) {
    this.show(view);
    showDetails(view.graph ? null : view.parent);
    this.canvas.focus();
  }

  enter(box) {
    const inner = box.kind === "repeat" ? box.members[0] : box.nodes[0]?.bodies[0];
    if (inner) this.open(inner);
  }

  leave(outer, box) {
    if (box) this.select(box, "center");
    else this.open(outer);
  }

  // Goes to another copy of the block, and stays at the same place in it.
  turn(step) {
    const copies = this.view.graph ? [] : this.view.parent.members;
    const next = copies[copies.indexOf(this.view) + step];
    if (!next) return;
    const {
      scale,
      canvas: { scrollLeft, scrollTop },
    } = this;
    const twin = next.boxes[this.view.boxes.indexOf(this.selected)];
    this.open(next);
    this.zoom(scale);
    this.canvas.scrollTo(scrollLeft, scrollTop);
    if (twin) this.select(twin);
  }

  // The point under the pointer, or else the middle, stays where it is.
  zoom(scale, pointer) {
    if (!this.picture) return;
    const frame = this.canvas.getBoundingClientRect();
    const x = pointer?.clientX ?? frame.x + frame.width / 2;
    const y = pointer?.clientY ?? frame.y + frame.height / 2;
    const before = this.picture.getBoundingClientRect();
    this.scale = Math.min(3, Math.max(0.01, scale));
    this.picture.setAttribute("width", this.size.width * this.scale);
    this.picture.setAttribute("height", this.size.height * this.scale);
    const after = this.picture.getBoundingClientRect();
    this.canvas.scrollBy(
      after.x + ((x - before.x) / before.width) * after.width - x,
      after.y + ((y - before.y) / before.height) * after.height - y,
    );
  }

  fit() {
    if (!this.picture) return;
    const { offsetWidth, offsetHeight } = this.canvas;
    const whole = Math.min(
      1,
      (offsetWidth - 2) / this.size.width,
      (offsetHeight - 2) / this.size.height,
    );
    this.zoom(this.scale === whole ? 1 : whole);
  }

  // Up and down follow an edge. Left and right go to the nearest box on that side.
  move(across, down) {
    if (!this.picture) return;
    const from = this.selected;
    let next = this.topmost();
    if (from) {
      const [near, far] = down > 0 ? ["from", "to"] : ["to", "from"];
      const choices = down
        ? this.edges.filter((edge) => edge[near] === from).map((edge) => edge[far])
        : this.view.boxes.filter((box) => (box.place.x - from.place.x) * across > 1);
      const distance = ({ place }) =>
        Math.hypot(place.x - from.place.x, 4 * (place.y - from.place.y));
      [next] = choices.sort((a, b) => distance(a) - distance(b));
    }
    if (next) this.select(next);
  }

  press(event) {
    const { parent } = this.view;
    const action = {
      ArrowUp: () => this.move(0, -1),
      ArrowDown: () => this.move(0, 1),
      ArrowLeft: () => this.move(-1, 0),
      ArrowRight: () => this.move(1, 0),
      Enter: () => this.selected && this.enter(this.selected),
      Escape: () => this.leave(report.views[0], parent),
      "[": () => this.turn(-1),
      "]": () => this.turn(1),
      "+": () => this.zoom(this.scale * 1.25),
      "=": () => this.zoom(this.scale * 1.25),
      "-": () => this.zoom(this.scale / 1.25),
      0: () => this.fit(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}

const graph = new Graph();
