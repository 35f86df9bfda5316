// Draws status.json. Words from users' events only ever enter the page as text nodes.

import { axis, chart } from "./charts.js";

const REFRESH_MS = 2000;
const UNSCORED = "No labelled event has been scored yet.";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const percent = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 }).format;
const mebibytes = (bytes) => `${(bytes / 2 ** 20).toFixed(bytes < 10 * 2 ** 20 ? 1 : 0)} MiB`;
const byId = (id) => document.getElementById(id);

function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${whole(Math.max(seconds, 0) / size)} ${unit}`;
}

function element(tag, { share, ...properties }, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  if (share !== undefined) node.style.setProperty("--share", share);
  node.append(...children);
  return node;
}

const word = (text) => element("bdi", { title: text }, text); // right-to-left text must not reorder its neighbours
const small = (text) => element("small", {}, text);
const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, ...[cell].flat())));
const table = (rows) => element("table", {}, ...rows);

/** Fill a card with what `draw` makes of the items, or say why there is nothing. */
function fill(id, items, nothing, draw) {
  const card = byId(id);
  card.replaceChildren(items.length ? draw(card.clientWidth) : element("p", { className: "empty" }, nothing));
}

function showState(text, kind) {
  Object.assign(byId("state"), { textContent: text[0].toUpperCase() + text.slice(1), className: kind });
  document.body.classList.toggle("stale", kind === "gone");
}

function drawHeader({ problem, uptime, model, snapshot }) {
  showState(problem ?? "serving", problem ? "waiting" : "serving");
  const about = model
    ? [`${model.method} Naive Bayes`, `${whole(model.classes)} classes`, `${compact(model.features)} features`]
    : [];
  byId("about").textContent = [...about, `up ${duration(uptime)}`].join(" · ");
  Object.assign(byId("warning"), { hidden: !snapshot.error, textContent: snapshot.error ?? "" });
}

function drawFigures({ predicted, history, lag, latency, model, quality, snapshot }) {
  const figures = [
    [model ? "Predictions" : "Events written", whole(predicted), `${whole(history.at(-1)?.predicted ?? 0)} a second`],
    ["Latency, p99", latency === null ? "–" : latency < 10 ? `${whole(latency * 1000)} ms` : duration(latency),
      `${whole(lag.unlabelled)} waiting`],
  ];
  if (model) {
    figures.push(
      ["Learned", whole(model.learned), `${whole(lag.labelled)} waiting`],
      quality.accuracy === null
        ? ["Live accuracy", "–", "nothing scored yet"]
        : ["Live accuracy", percent(quality.accuracy), `over ${whole(quality.events)} recent labels`],
      ["Memory", mebibytes(model.memory_bytes), `of ${mebibytes(model.memory_limit)}`],
      ["Snapshot age", snapshot.age === null ? "–" : duration(snapshot.age),
        snapshot.error ? "failing" : snapshot.age === null ? "none stored yet" : "stored"],
    );
  }
  byId("figures").replaceChildren(...figures.map(([name, value, note]) =>
    element("div", {}, element("dt", {}, name), element("dd", { className: "value" }, value), element("dd", {}, note))));
}

function drawHistory(id, history, keys) {
  fill(id, history, "Collecting the first samples.", (width) => {
    const span = history[0].age > 150 ? 300 : 60;
    const shown = history.filter(({ age }) => age <= span || age === history.at(-1).age);
    const series = Object.entries(keys).map(([name, key]) =>
      ({ name, points: shown.map((at) => [-at.age, at[key]]) }));
    const ticks = span > 60 ? [-300, -240, -180, -120, -60, 0] : [-60, -45, -30, -15, 0];
    const x = { ticks, format: (age) => (age === 0 ? "now" : span > 60 ? `${-age / 60} min` : `${-age} s`) };
    const highest = Math.max(4, ...series.flatMap(({ points }) => points.map(([, value]) => value)));
    return chart({ title: id, width, x, y: axis(0, highest, compact), series });
  });
}

function drawQuality({ curve, calibration, confusion }) {
  fill("curve", curve, UNSCORED, (width) => {
    const x = axis(Math.min(...curve.map(([at]) => at)), Math.max(...curve.map(([at]) => at)), compact);
    const y = axis(Math.min(0.96, ...curve.map(([, accuracy]) => accuracy)), 1, percent, 0.01);
    return chart({ title: "learning curve", width, x, y, series: [{ points: curve }] });
  });
  fill("calibration", calibration, UNSCORED, (width) => {
    const most = Math.max(...calibration.map(([, , events]) => events));
    const points = calibration.map(([said, right, events]) => [said, right, 3 + 4 * Math.sqrt(events / most)]);
    const both = { ticks: [0, 0.25, 0.5, 0.75, 1], format: percent };
    return chart({ title: "calibration", width, x: both, y: both, series: [{ points }], diagonal: true });
  });
  fill("confusion", confusion.labels, UNSCORED, () => confusionTable(confusion));
}

function confusionTable({ labels, rows }) {
  const columns = [...labels.map(word), small("others"), small("abstained")];
  const isShown = (_, column) => column < labels.length || rows.some((counts) => counts[column]);
  const head = element("tr", {}, ...["", ...columns.filter(isShown)].map((name) => element("th", {}, name)));
  return table([head, ...rows.map((counts, actual) => {
    const total = counts.reduce((sum, count) => sum + count) || 1;
    const cells = counts.map((count, predicted) =>
      element("td", { className: predicted === actual ? "right" : "", share: Math.sqrt(count / total) }, whole(count)));
    return element("tr", {}, element("th", {}, word(labels[actual])), ...cells.filter(isShown));
  })]);
}

// Zero means that nothing could be measured yet, and not that the field is ignored.
const weightText = (weight) => (!weight ? "unknown" : weight < 0.01 ? "<0.01" : weight.toFixed(2));

function drawModel({ telling, fields }) {
  fill("telling", telling, "Nothing has been learned yet.", () => table(telling.map(({ label, count, features }) => {
    const strongest = Math.max(...features.map(({ weight }) => weight));
    const chips = features.map(({ field, feature, weight }) =>
      element("span", { className: "chip", share: weight / strongest || 0 },
        fields.length > 1 ? small(field) : "", word(feature)));
    return row(word(label), small(whole(count)), chips);
  })));
  const heaviest = Math.max(...fields.map(([, weight]) => weight)) || 1;
  fill("fields", fields, "Nothing has been learned yet.", () => table(
    fields.toSorted(([, a], [, b]) => b - a).slice(0, 12).map(([name, weight]) =>
      row(word(name), element("span", { className: "bar", share: weight / heaviest }), weightText(weight)))));
}

function drawDeadLetters({ causes, recent }) {
  byId("causes").textContent = Object.entries(causes).map(([cause, count]) => `${whole(count)} ${cause}`).join(" · ");
  fill("dead-letters", recent, "None.", () => table(recent.toReversed().map(({ age, cause, source, message }) =>
    row(small(`${duration(age)} ago`), element("span", { className: "cause" }, cause), small(source), message))));
}

function draw(status) {
  for (const card of document.querySelectorAll(".model")) card.hidden = !status.model;
  byId("confusion-card").classList.toggle("wide", status.quality?.confusion.labels.length > 4);
  drawHeader(status);
  drawFigures(status);
  const rates = status.model ? { predicted: "predicted", learned: "learned" } : { written: "predicted" };
  drawHistory("throughput", status.history, rates);
  drawHistory("lag", status.history, { unlabelled: "unlabelled_lag", labelled: "labelled_lag" });
  drawDeadLetters(status.dead_letters);
  if (status.model) {
    drawQuality(status.quality);
    drawModel(status.model);
  }
}

async function refresh() {
  setTimeout(refresh, REFRESH_MS);
  if (document.hidden || refresh.busy) return; // a forgotten tab should cost the worker nothing
  refresh.busy = true;
  const status = await fetch("status.json").then((reply) => reply.json()).catch(() => null);
  refresh.busy = false;
  if (status) draw(status);
  else showState("not answering", "gone");
}

refresh();
