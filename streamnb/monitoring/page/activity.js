// What the process is doing: its counts, their history, its topics and its dead letters.

import { axis, chart } from "./charts.js";
import { byId, element, empty, facts, figure, message, show, small } from "./elements.js";
import { UNKNOWN, compact, count, duration, percent, whole } from "./formats.js";

const TOPICS = {
  unlabelled: "Events",
  labelled: "Labelled events",
  feedback: "Late labels",
  predictions: "Predictions",
  output: "Output",
  dead_letters: "Dead letters",
};

export function workerFigures({ totals: { predicted, abstained }, history, lag, latency, model }) {
  const delay = latency === null ? UNKNOWN : latency < 10 ? `${whole(latency * 1000)} ms` : duration(latency);
  const share = abstained ? `${percent(abstained / (abstained + predicted))} of answers` : "none so far";
  return [
    figure("Predictions", whole(predicted), `${whole(history.at(-1)?.predicted ?? 0)} a second`),
    figure("Abstentions", whole(abstained), share, abstained > predicted ? "waiting" : ""),
    figure("Learned", model ? whole(model.learned) : UNKNOWN, `${whole(lag.labelled)} offsets behind`),
    figure("Latency, p99", delay, `${whole(lag.unlabelled)} offsets behind`),
  ];
}

export function joinFigures({ join }) {
  if (!join) return [];
  const { matched, defaulted, unmatched, written, with_prediction, waiting_events, waiting_labels } = join;
  return [
    figure("Matched", whole(matched), "labels met their event"),
    figure("Events waiting", whole(waiting_events), "for their label"),
    figure("Labels waiting", whole(waiting_labels), "for their event"),
    figure("Unmatched", whole(unmatched), "labels found no event", unmatched ? "waiting" : ""),
    figure("Defaulted", whole(defaulted), "took the default label"),
    figure("Written", whole(written), written ? `${percent(with_prediction / written)} with a prediction` : "labelled events"),
  ];
}

function drawHistory(id, history, keys) {
  if (!history.length) return show(id, empty("Collecting the first samples."));
  const span = history[0].age > 150 ? 300 : 60;
  const shown = history.filter(({ age }) => age <= span || age === history.at(-1).age);
  const series = Object.entries(keys).map(([name, key]) => ({ name, points: shown.map((at) => [-at.age, at[key] ?? 0]) }));
  const ticks = span > 60 ? [-300, -240, -180, -120, -60, 0] : [-60, -45, -30, -15, 0];
  const x = { ticks, format: (age) => (age === 0 ? "now" : span > 60 ? `${-age / 60} min` : `${-age} s`) };
  const highest = Math.max(4, ...series.flatMap(({ points }) => points.map(([, value]) => value)));
  show(id, chart({ title: id, width: byId(id).clientWidth, x, y: axis(0, highest, compact), series }));
}

function deadLetters({ cause, count: total, recent }) {
  const heading = element("h3", {}, element("span", { className: "cause" }, cause), " ", small(count(total, "event")));
  const letters = recent.flatMap(({ age, source, problem, remedy }, at) => [
    element("p", { className: "problem" }, element("span", {}, message(problem)), small(`${source}, ${duration(age)} ago`)),
    remedy === recent[at + 1]?.remedy ? "" : element("p", { className: "remedy" }, message(remedy)),
  ]);
  return element("article", {}, heading, letters);
}

export function drawActivity({ command, history, topics, dead_letters }) {
  const isJoin = command === "join";
  const rates = isJoin ? ["written", "matched"] : ["predicted", "learned", "abstained"];
  drawHistory("throughput", history, Object.fromEntries(rates.map((rate) => [rate, rate])));
  drawHistory("lag", history, { events: "unlabelled_lag", [isJoin ? "labels and by-id" : "labels"]: "labelled_lag" });
  show("dead-letters", dead_letters.length ? dead_letters.map(deadLetters) : empty("None."));
  show("topics", facts(Object.entries(TOPICS).filter(([key]) => topics[key]?.length)
    .map(([key, name]) => [name, topics[key].join(", ")])));
}
