// The roofline chart: each step's speed against its arithmetic for each byte, on log scales.
/* global html, svg, reveal, countText, bytesText, secondsText */
/* exported drawRoofline */

const PLOT = { left: 64, right: 800, top: 16, bottom: 310, width: 820, height: 356 };

// Spans whole powers of ten around the numbers.
function logScale(numbers, from, to) {
  const low = Math.floor(Math.log10(numbers.reduce((a, b) => Math.min(a, b))));
  const high = Math.floor(Math.log10(numbers.reduce((a, b) => Math.max(a, b)))) + 1;
  const scale = (number) => from + ((Math.log10(number) - low) / (high - low)) * (to - from);
  scale.ticks = Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i));
  return scale;
}

function drawRoofs({ flops, bytes }, x, y) {
  const start = Math.max(x.ticks[0], y.ticks[0] / bytes);
  const [left, bottom, ridge, top] = [x(start), y(start * bytes), x(flops / bytes), y(flops)];
  const angle = (Math.atan2(top - bottom, ridge - left) * 180) / Math.PI;
  const slope = `translate(${(left + ridge) / 2},${(bottom + top) / 2}) rotate(${angle})`;
  return [
    svg("path", { class: "roof", d: `M${left},${bottom}L${ridge},${top}H${PLOT.right}` }),
    svg(
      "text",
      { class: "end", x: PLOT.right - 4, y: top - 8 },
      `${countText(flops)}FLOP/s, measured`,
    ),
    svg("text", { transform: slope, y: -8 }, `${bytesText(bytes)}/s, measured`),
  ];
}

function drawRoofline({ steps, seconds, roofs }) {
  const points = steps
    .filter((step) => step.flops > 0 && step.bytes > 0 && step.seconds > 0)
    .map((step) => ({ step, intensity: step.flops / step.bytes, speed: step.flops / step.seconds }))
    .sort((a, b) => b.step.seconds - a.step.seconds);
  if (points.length === 0) return null;
  const ridge = roofs ? [{ intensity: roofs.flops / roofs.bytes, speed: roofs.flops * 1.5 }] : [];
  const x = logScale(
    [...points, ...ridge].map((point) => point.intensity),
    PLOT.left,
    PLOT.right,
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
        click: () => step.lead && reveal(step.lead),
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
      viewBox: `0 0 ${PLOT.width} ${PLOT.height}`,
      role: "img",
      "aria-label": "Roofline chart",
    },
    x.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${x(tick)},${PLOT.top}V${PLOT.bottom}` }),
      svg("text", { x: x(tick), y: PLOT.bottom + 16 }, countText(tick)),
    ]),
    y.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${PLOT.left},${y(tick)}H${PLOT.right}` }),
      svg("text", { class: "end", x: PLOT.left - 6, y: y(tick) + 4 }, countText(tick)),
    ]),
    svg(
      "text",
      { x: (PLOT.left + PLOT.right) / 2, y: PLOT.height - 10 },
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
    ` The roofs are sard's speeds on the same machine and threads, for a product of
    ${roofs.productSide} × ${roofs.productSide} matrices and a sum that moves ${bytesText(roofs.sumBytes)}.
    A step can pass them if its data is in a cache, or if its kernel saves arithmetic.`;
  const key = "Each circle is a step, and grows with its time. Amber marks a reference kernel.";
  return [html("h3", {}, "Roofline"), chart, html("p", { class: "quiet" }, key, about)];
}
