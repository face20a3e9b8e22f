// Draws the picture of one view.
/* global report, sum, mostCommon, ownBodies, svg, layOut, secondsText, repeatText, partText */
/* exported drawView */

const FAMILIES = Object.entries({
  product: /Conv|MatMul|Gemm|Einsum|Attention|LSTM|GRU|RNN/,
  activation: /elu$|Sigmoid|Tanh|Clip|Swish|Softplus|Erf|Mish/i,
  statistic: /Norm|Softmax|Pool|Reduce/,
});
const WIDTH = { least: 100, most: 340, padding: 12, gap: 14 };

const ruler = document.createElement("canvas").getContext("2d");
const fonts = new Map();

// `role` names a font of report.css.
function widthOf(text, role) {
  if (!fonts.has(role)) {
    fonts.set(role, getComputedStyle(document.body).getPropertyValue(`--${role}-font`));
  }
  ruler.font = fonts.get(role);
  return ruler.measureText(text).width;
}

// Leaves out the middle, as the names in a model tend to differ at their ends.
function fitted(text, role, room) {
  if (widthOf(text, role) <= room) return text;
  const letters = [...text];
  const keeping = (count) => `${letters.slice(0, count).join("")}…${letters.slice(-count).join("")}`;
  let count = Math.min(Math.floor(letters.length / 2), 60);
  while (count > 1 && widthOf(keeping(count), role) > room) --count;
  return keeping(count);
}

const isFolded = (box) => box.kind === "repeat" || box.kind === "part";

function timeOf(box) {
  const seconds = sum(box.nodes, (node) => node.cost.seconds);
  if (seconds > 0) return secondsText(seconds);
  return box.kind === "node" && box.nodes[0].steps.length > 0 ? "fused" : "";
}

// What a box says: a label with a note beside it, a line below, and perhaps what is inside.
function wordsOf(box) {
  const [first] = box.members;
  const count = box.members.length;
  if (isFolded(box)) {
    const operators = mostCommon(first.nodes, (node) => node.op).map(([op]) => op);
    return {
      label: box.kind === "repeat" ? repeatText(box.members) : partText(first),
      line: first.nodes.length > 1 ? operators.slice(0, 4).join(" ") : "",
      hint: "Open ›",
    };
  }
  if (box.kind !== "node") {
    if (count === 1) return { label: first.name, line: first.type };
    return { label: `${count} ${box.kind}`, line: `${first.name}, …` };
  }
  const more = first.outputs.length > 1 ? ` +${first.outputs.length - 1}` : "";
  const severity = box.findings[0]?.severity;
  const faulty = ownBodies(first).filter((graph) => graph.findings[0]?.severity === severity);
  return {
    label: first.op + (first.bodies.length ? " ›" : ""),
    line: (first.outputs[0]?.type ?? "") + more,
    hint: severity && faulty.length > 0 && `${severity} in ${faulty.map((g) => g.title).join(", ")}`,
  };
}

function measure(box) {
  const { label, line, hint } = (box.words = wordsOf(box));
  box.words.note = timeOf(box);
  const noteWidth = box.words.note && widthOf(box.words.note, "note") + WIDTH.gap;
  const needed = Math.max(
    widthOf(label, "label") + Number(noteWidth),
    widthOf(line, "shape"),
    widthOf(hint || "", "hint"),
  );
  const stack = box.kind === "repeat" ? 6 : 0;
  const room = Math.ceil(Math.min(WIDTH.most, Math.max(WIDTH.least, needed)));
  Object.assign(box, { room, labelRoom: room - Number(noteWidth), stack });
  box.width = room + 2 * WIDTH.padding + stack;
  box.height = (hint ? 56 : 42) + stack;
}

function classesOf(box) {
  const classes = ["box", box.kind, box.findings[0]?.severity ?? ""];
  if (box.kind !== "node") return classes;
  const [node] = box.nodes;
  if (node.bodies.length) classes.push("nesting");
  else if (!report.profile) classes.push(FAMILIES.find(([, ops]) => ops.test(node.op))?.[0] ?? "");
  return [...classes, report.profile && node.heat === undefined ? "idle" : ""];
}

function drawBox(box, listeners) {
  const { x, y, width, height, room, stack } = box;
  const { label, note, line, hint } = box.words;
  const frame = { width: width - stack, height: height - stack, rx: box.nodes.length ? 6 : 14 };
  const text = (role, words, top, space) =>
    words && svg("text", { class: role, x: WIDTH.padding, y: top }, fitted(words, role, space));
  const isMarked = box.findings.length > 0;
  const element = svg(
    "g",
    {
      class: classesOf(box).join(" "),
      transform: `translate(${x - width / 2},${y - height / 2})`,
      role: "button",
      tabindex: -1,
      "aria-label": `${label}, ${line}`,
      ...listeners,
    },
    svg("title", {}, `${box.kind === "node" ? box.nodes[0].label : label}\n${line}`),
    stack > 0 && [stack, stack / 2].map((shift) => svg("rect", { ...frame, x: shift, y: shift })),
    svg("rect", frame),
    svg("path", { class: "stripe", d: `M4,8V${height - 8}` }),
    text("label", label, 18, box.labelRoom + 0.5),
    note && svg("text", { class: "note", x: frame.width - WIDTH.padding, y: 18 }, note),
    text("shape", line, 33, room),
    text("hint", hint, 48, room),
    isMarked && svg("circle", { cx: frame.width, r: 8 }),
    isMarked && svg("text", { class: "mark", x: frame.width, y: 5 }, "!"),
  );
  // A box is as hot as its slowest step, so that a large one does not drown the nodes around it.
  const heat = box.nodes.reduce((most, node) => Math.max(most, node.heat ?? 0), 0);
  if (heat > 0) element.style.setProperty("--heat", `${(100 * heat) / report.profile.slowest}%`);
  return element;
}

function drawEdge({ from, to, path }) {
  const stepsOf = (box) => (box.kind === "node" ? box.nodes[0].steps : []);
  const isFused = stepsOf(from).some((step) => stepsOf(to).includes(step));
  return svg("path", { class: isFused ? "edge fused" : "edge", d: path });
}

// Gives each box and edge its element, too. `listenersOf` says what a box does.
function drawView(view, listenersOf) {
  if (!view.size) {
    view.boxes.forEach(measure);
    layOut(view);
  }
  const arrow = { id: "arrow", markerUnits: "userSpaceOnUse", refX: 7, refY: 3.5, orient: "auto" };
  return svg(
    "svg",
    { viewBox: `0 0 ${view.size.width} ${view.size.height}` },
    svg(
      "marker",
      { ...arrow, markerWidth: 7, markerHeight: 7 },
      svg("path", { d: "M0,0L7,3.5L0,7" }),
    ),
    view.edges.map((edge) => (edge.element = drawEdge(edge))),
    view.boxes.map((box) => (box.element = drawBox(box, listenersOf(box)))),
  );
}
