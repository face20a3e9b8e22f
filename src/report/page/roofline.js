// The roofline chart: each step's speed against its arithmetic for each byte, on log scales.
/* global byId, html, svg, quiet, go, countText, bytesText, secondsText */
/* exported drawRoofline */

const PLOT = { left: 64, top: 16, bottom: 310, height: 356, leastWidth: 300, mostWidth: 820 };

// Spans whole powers of ten around the numbers.
function logScale(numbers, from, to) {
  const low = Math.floor(Math.log10(numbers.reduce((a, b) => Math.min(a, b))));
  const high = Math.floor(Math.log10(numbers.reduce((a, b) => Math.max(a, b)))) + 1;
  const scale = (number) => from + ((Math.log10(number) - low) / (high - low)) * (to - from);
  scale.ticks = Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i));
  return scale;
}

// The highest comes first.
function flatRoofs({ flops, int8Flops }) {
  return int8Flops > flops
    ? [
        [int8Flops, " in int8"],
        [flops, ""],
      ]
    : [[flops, ""]];
}

function drawRoofs(roofs, x, y) {
  const { bytes } = roofs;
  const flats = flatRoofs(roofs);
  const start = Math.max(x.ticks[0], y.ticks[0] / bytes);
  const [left, bottom, right] = [x(start), y(start * bytes), x(x.ticks.at(-1))];
  const [ridge, top] = [x(flats[0][0] / bytes), y(flats[0][0])];
  const angle = (Math.atan2(top - bottom, ridge - left) * 180) / Math.PI;
  const slope = `translate(${(left + ridge) / 2},${(bottom + top) / 2}) rotate(${angle})`;
  return [
    svg("path", { class: "roof", d: `M${left},${bottom}L${ridge},${top}` }),
    svg("text", { transform: slope, y: -8 }, `${bytesText(bytes)}/s, measured`),
    flats.map(([flops, kind], i) => [
      svg("path", { class: "roof", d: `M${x(flops / bytes)},${y(flops)}H${right}` }),
      svg(
        "text",
        { class: "end", x: right - 4, y: y(flops) + (i === 0 ? -8 : 16) },
        `${countText(flops)}FLOP/s${kind}, measured`,
      ),
    ]),
  ];
}

function drawRoofline({ steps, seconds, roofs }) {
  const points = steps
    .filter((step) => step.flops > 0 && step.bytes > 0 && step.seconds > 0)
    .map((step) => ({ step, intensity: step.flops / step.bytes, speed: step.flops / step.seconds }))
    .sort((a, b) => b.step.seconds - a.step.seconds);
  if (points.length === 0) return null;
  const ridge = (roofs ? flatRoofs(roofs) : []).map(([flops]) => ({
    intensity: flops / roofs.bytes,
    speed: flops * 1.5,
  }));
  // Drawn to size, as its letters would shrink with it.
  const room = byId("sheet").clientWidth - 32;
  const width = Math.max(PLOT.leastWidth, Math.min(PLOT.mostWidth, room));
  const right = width - 20;
  const x = logScale(
    [...points, ...ridge].map((point) => point.intensity),
    PLOT.left,
    right,
  );
  const y = logScale(
    [...points, ...ridge].map((point) => point.speed),
    PLOT.bottom,
    PLOT.top,
  );
  const circles = points.map(({ step, intensity, speed }) =>
    svg(
      "circle",
      {
        class: step.tuned ? "" : "reference",
        cx: x(intensity),
        cy: y(speed),
        r: 2 + 30 * Math.sqrt(step.seconds / seconds),
        click: () => step.lead && go({ node: step.lead }),
      },
      svg(
        "title",
        {},
        `${step.name}\n${step.kernel}, ${secondsText(step.seconds)}, ${countText(speed)}FLOP/s`,
      ),
    ),
  );
  const chart = svg(
    "svg",
    {
      class: "roofline",
      viewBox: `0 0 ${width} ${PLOT.height}`,
      role: "img",
      "aria-label": "Roofline chart",
    },
    x.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${x(tick)},${PLOT.top}V${PLOT.bottom}` }),
      svg("text", { x: x(tick), y: PLOT.bottom + 16 }, countText(tick)),
    ]),
    y.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${PLOT.left},${y(tick)}H${right}` }),
      svg("text", { class: "end", x: PLOT.left - 6, y: y(tick) + 4 }, countText(tick)),
    ]),
    svg(
      "text",
      { x: (PLOT.left + right) / 2, y: PLOT.height - 10 },
      "FLOPs for each byte read or written",
    ),
    svg(
      "text",
      { transform: `translate(16,${(PLOT.top + PLOT.bottom) / 2}) rotate(-90)` },
      "FLOP/s",
    ),
    circles,
    roofs && drawRoofs(roofs, x, y),
  );
  const about =
    roofs &&
    ` The roofs are the speeds of sard's MatMul and Add, on the same machine and threads. A step can
    pass them if its data is in a nearer cache, or if its kernel saves arithmetic.`;
  const key = "Each circle is a step, and grows with its time. Amber marks a reference kernel.";
  return [html("h3", {}, "Roofline"), chart, quiet(key, about)];
}
