// The Graph tab: shows one view, and moves from it to others.
/* global report, boxOf, ownBodies, sum, byId, html, link, counted, partText */
/* global canvas, drawView, here, go, placeOfBox */
/* exported graph, titleOf */

function titleOf(view) {
  const { graph } = view;
  if (view === report.views[0]) return "Main graph";
  if (view.parent?.kind === "part") return partText(view);
  if (!view.isWhole) return `Block of ${counted(view.nodes.length, "node")}`;
  if (!graph.isFunction) return `${graph.owner.op} ${graph.title}`;
  return `Function ${graph.title}${graph.owner ? `, called by ${graph.owner.label}` : ""}`;
}

// The views that stand side by side with this one, and what one of them is called.
function siblingsOf({ parent }) {
  if (parent?.kind === "repeat") return { noun: "copy", views: parent.members };
  if (parent?.kind === "part") {
    const parts = parent.view.boxes.filter((box) => box.kind === "part");
    return { noun: "part", views: parts.map((box) => box.members[0]) };
  }
  return { noun: "branch", views: parent ? ownBodies(parent.nodes[0]).map((g) => g.view) : [] };
}

// Of the views in a box, the one with the worst finding or else the first. Of branches, that which
// took the time.
function innerView(box) {
  const isNode = box.kind === "node";
  if (box.nodes.length === 0) return null;
  const views = isNode ? box.nodes[0].bodies.map((graph) => graph.view) : box.members;
  const [worst] = box.findings;
  const holdsWorst = (view) =>
    (view.isWhole ? [view.graph] : view.boxes).some((one) => one.findings.includes(worst));
  const hasRun = (view) => isNode && sum(view.nodes, (node) => node.cost.seconds) > 0;
  return views.find(holdsWorst) ?? views.find(hasRun) ?? views[0];
}

// Where a box of inputs or outputs leads, outside its view.
function beyond({ kind, view, members }) {
  const { owner, inputs, outputs } = view.graph;
  const inside = new Set(view.nodes);
  for (const value of members) {
    const ends = kind === "inputs" ? [value.producer] : value.readers;
    const isOutside = (node) => node && !inside.has(node) && boxOf(node);
    const node = ends.find((end) => isOutside(end) && (kind === "inputs" || end.graph === view.graph));
    if (node) return { node };
    if (value.box && value.box.view !== view) return { box: value.box };
    if (owner && (kind === "inputs" ? inputs : outputs).includes(value)) return { node: owner };
  }
  return null;
}

class Graph {
  view = null;
  selected = null;

  constructor() {
    byId("legend").hidden = !report.profile;
    canvas.element.addEventListener("click", ({ target }) => {
      if (!target.closest(".box")) go({ view: this.view }, { isNearby: true });
    });
  }

  show({ view, box }, { isNearby, staysPut }) {
    const isNew = view !== this.view;
    if (isNew) {
      this.view = view;
      this.drawToolbar();
      const picture = drawView(view, (one) => this.listenersOf(one));
      canvas.show(picture, view.size, staysPut);
    }
    this.mark(box);
    const target = box ?? (isNew && !staysPut && this.start());
    if (target) canvas.bringIntoView(target.element, !staysPut && (isNew || !isNearby));
  }

  listenersOf(box) {
    const isFolded = box.kind === "repeat" || box.kind === "part";
    return {
      // The second click of a double click may land in the view that the first has opened.
      click: ({ detail }) => {
        if (detail > 1) return box === this.selected && this.enter(box);
        return isFolded ? this.enter(box) : go(placeOfBox(box), { isNearby: true });
      },
    };
  }

  mark(box) {
    this.selected?.element.classList.remove("selected");
    this.selected = box;
    box?.element.classList.add("selected");
    for (const { from, to, element } of this.view.edges) {
      element.classList.toggle("near", from === box || to === box);
    }
  }

  focus() {
    (this.selected ?? canvas).element.focus({ preventScroll: true });
  }

  drawToolbar() {
    const trail = [html("b", {}, titleOf(this.view))];
    for (let view = this.view; view !== report.views[0]; ) {
      const inner = view;
      view = inner.parent?.view ?? report.views[0];
      trail.unshift(link(titleOf(view), () => this.leave(inner)));
    }
    byId("trail").replaceChildren(...trail);
    byId("copies").replaceChildren();
    const { noun, views } = siblingsOf(this.view);
    if (views.length < 2) return;
    const index = views.indexOf(this.view);
    const button = (text, title, step) => {
      const click = () => this.turn(step);
      const element = html("button", { title, "aria-label": title, click }, text);
      element.disabled = !views[index + step];
      return element;
    };
    byId("copies").append(
      button("‹", `Previous ${noun} ([)`, -1),
      ` ${noun} ${index + 1} of ${views.length} `,
      button("›", `Next ${noun} (])`, 1),
    );
  }

  // The box of the graph's first input, or else the topmost.
  start() {
    const { boxes, graph } = this.view;
    const first = boxes.find((box) => box.members.includes(graph.inputs[0]));
    return first ?? [...boxes].sort((a, b) => a.y - b.y)[0];
  }

  enter(box) {
    const view = innerView(box);
    const place = view ? { view } : box.nodes.length === 0 && beyond(box);
    if (place) go(place);
  }

  leave({ parent }) {
    go(parent ? placeOfBox(parent) : {});
  }

  // In another copy of a block, it stays at the same place.
  turn(step) {
    const { noun, views } = siblingsOf(this.view);
    const view = views[views.indexOf(this.view) + step];
    if (!view) return;
    const staysPut = noun === "copy";
    const twin = staysPut && view.boxes[this.view.boxes.indexOf(this.selected)];
    go(twin ? placeOfBox(twin) : { view }, { staysPut });
  }

  // Up and down follow an edge, out of the view too. Left and right go to the nearest box there.
  move(across, down) {
    const from = this.selected;
    let next = this.start();
    if (from) {
      if (down && from.kind === (down > 0 ? "outputs" : "inputs")) return this.enter(from);
      const [near, far] = down > 0 ? ["from", "to"] : ["to", "from"];
      const choices = down
        ? this.view.edges.filter((edge) => edge[near] === from).map((edge) => edge[far])
        : this.view.boxes.filter((box) => (box.x - from.x) * across > 1);
      const distance = ({ x, y }) => Math.hypot(x - from.x, 4 * (y - from.y));
      [next] = choices.sort((a, b) => distance(a) - distance(b));
    }
    if (next) go(placeOfBox(next), { isNearby: true });
  }

  // The keys work wherever the focus is, unless they mean something there.
  press(event) {
    const action = {
      ArrowUp: () => this.move(0, -1),
      ArrowDown: () => this.move(0, 1),
      ArrowLeft: () => this.move(-1, 0),
      ArrowRight: () => this.move(1, 0),
      Enter: () => this.selected && this.enter(this.selected),
      Escape: () => this.leave(this.view),
      "[": () => this.turn(-1),
      "]": () => this.turn(1),
      "+": () => canvas.zoomBy(1.25),
      "=": () => canvas.zoomBy(1.25),
      "-": () => canvas.zoomBy(0.8),
      0: () => canvas.fit(),
    }[event.key];
    const isTaken = event.defaultPrevented || (event.key === "Enter" && event.target.matches("button"));
    if (!action || isTaken || here.tab !== "Graph") return;
    event.preventDefault();
    action();
    this.focus();
  }
}

const graph = new Graph();
