// Line charts in SVG, drawn at their real size so that the lettering stays sharp.

const HEIGHT = 170;
const MARGIN = { top: 22, right: 18, bottom: 22, left: 44 };

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** An axis that covers low to high in about four round steps, none smaller than `least`. */
export function axis(low, high, format, least = 1) {
  const rough = Math.max((high - low) / 4, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.999);
  const first = Math.floor(low / step + 1e-9);
  const last = Math.max(Math.ceil(high / step - 1e-9), first + 1);
  return { ticks: Array.from({ length: last - first + 1 }, (_, k) => (first + k) * step), format };
}

/** Each series has `points` of [x, y], and may have a `name`. A point with a third value is a dot of that radius. */
export function chart({ title, width, x, y, series, diagonal = false }) {
  const scale = ({ ticks }, from, to) => (value) =>
    from + ((value - ticks[0]) / (ticks.at(-1) - ticks[0])) * (to - from);
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, HEIGHT - MARGIN.bottom];
  const [across, up] = [scale(x, left, right), scale(y, bottom, top)];
  const svg = shape("svg", { width, height: HEIGHT, role: "img", "aria-label": title });

  for (const tick of y.ticks) {
    svg.append(shape("line", { class: "grid", x1: left, x2: right, y1: up(tick), y2: up(tick) }));
    svg.append(shape("text", { x: left - 8, y: up(tick) + 4, "text-anchor": "end" }, y.format(tick)));
  }
  for (const tick of x.ticks) {
    svg.append(shape("text", { x: across(tick), y: HEIGHT - 4, "text-anchor": "middle" }, x.format(tick)));
  }
  if (diagonal) svg.append(shape("line", { class: "ideal", x1: left, y1: bottom, x2: right, y2: top }));

  const key = shape("text", { class: "key", x: left, y: 10 });
  svg.append(key);
  series.forEach(({ name, points }, k) => {
    const path = points.map(([a, b]) => `${across(a)},${up(b)}`).join(" ");
    const group = shape("g", { class: `series-${k}` }, shape("polyline", { class: "line", points: path }));
    if (!diagonal) {
      const base = `${across(points.at(-1)[0])},${bottom} ${across(points[0][0])},${bottom}`;
      group.append(shape("polygon", { class: "area", points: `${path} ${base}` }));
    }
    for (const [a, b, r = points.length === 1 ? 3 : 0] of points) {
      if (r) group.append(shape("circle", { class: "dot", cx: across(a), cy: up(b), r }));
    }
    if (name) key.append(shape("tspan", { class: `series-${k}`, dx: k ? 14 : 0 }, `● ${name}`));
    svg.append(group);
  });
  return svg;
}
