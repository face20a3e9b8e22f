// Places the boxes and edges of a view, with dagre.
/* global dagre, sum */
/* exported layOut */

const MARGIN = 24;
// dagre's time follows the number of rows that the edges cross, taken together.
const MOST_ROWS_CROSSED = 1500;

// About the row in which each box will be. Boxes come in the order of the graph, apart from inputs.
function rowsOf({ boxes, edges }) {
  const rows = new Map(boxes.map((box) => [box, 0]));
  const [before, after] = [0, 1].map(() => new Map(boxes.map((box) => [box, []])));
  for (const { from, to } of edges) {
    before.get(to).push(from);
    after.get(from).push(to);
  }
  const order = [...boxes].sort((a, b) => (b.kind === "inputs") - (a.kind === "inputs"));
  const rowsAt = (some) => some.map((box) => rows.get(box));
  for (const box of order) rows.set(box, Math.max(-1, ...rowsAt(before.get(box))) + 1);
  for (const box of order.reverse()) {
    const readers = after.get(box);
    if (readers.length === 0 || readers.length < before.get(box).length) continue;
    rows.set(box, Math.min(...rowsAt(readers)) - 1);
  }
  return rows;
}

// The shortest edges, as many as dagre can route quickly.
function routedEdges(view) {
  const rows = rowsOf(view);
  const length = ({ from, to }) => Math.max(1, Math.abs(rows.get(to) - rows.get(from)));
  if (sum(view.edges, length) <= MOST_ROWS_CROSSED) return new Set(view.edges);
  let crossed = 0;
  const shortestFirst = [...view.edges].sort((a, b) => length(a) - length(b));
  return new Set(shortestFirst.filter((edge) => (crossed += length(edge)) <= MOST_ROWS_CROSSED));
}

function smoothPath(points) {
  const text = ({ x, y }) => `${x.toFixed(1)},${y.toFixed(1)}`;
  const middle = (a, b) => ({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const bends = points.slice(1, -1).map((point, i) => {
    const next = points[i + 2];
    return `Q${text(point)} ${text(next === points.at(-1) ? next : middle(point, next))}`;
  });
  return `M${text(points[0])}${bends.join("")}`;
}

// For an edge that was not routed: down a lane at the right of the picture, past all boxes.
function pathByLane({ from, to }, lane) {
  const [start, end] = [from.y + from.height / 2, to.y - to.height / 2];
  return `M${from.x},${start}v6H${lane}V${end - 12}H${to.x}V${end}`;
}

// The boxes have a width and a height. This gives them a centre, each edge a path, and the view a
// size.
function layOut(view) {
  const ids = new Map(view.boxes.map((box, index) => [box, `box${index}`]));
  const picture = new dagre.graphlib.Graph();
  picture.setGraph({ ranksep: 24, nodesep: 20, edgesep: 12, marginx: MARGIN, marginy: MARGIN });
  for (const [{ width, height }, id] of ids) picture.setNode(id, { width, height });
  const routed = routedEdges(view);
  for (const edge of view.edges) {
    if (routed.has(edge)) picture.setEdge(ids.get(edge.from), ids.get(edge.to), {});
  }
  if (ids.size > 0) dagre.layout(picture);
  for (const [box, id] of ids) Object.assign(box, picture.node(id));
  const { width = 0, height = 0 } = picture.graph();
  const lanes = new Map(); // The edges from one box share a lane.
  for (const edge of view.edges) {
    if (routed.has(edge)) {
      edge.path = smoothPath(picture.edge(ids.get(edge.from), ids.get(edge.to)).points);
      continue;
    }
    if (!lanes.has(edge.from)) lanes.set(edge.from, width + 6 * lanes.size);
    edge.path = pathByLane(edge, lanes.get(edge.from));
  }
  view.size = { width: width + (lanes.size && 6 * lanes.size + MARGIN), height };
}
