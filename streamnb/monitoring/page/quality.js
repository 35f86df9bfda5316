// Where is it wrong? Served figures lead where there are any, and the others are always called an estimate.

import { axis, chart } from "./charts.js";
import { bar, byId, element, empty, figure, firstFew, show, small, update, word } from "./elements.js";
import { UNKNOWN, compact, count, percent, whole } from "./formats.js";

const CLASSES_SHOWN = 10;
const HEADINGS = ["Class", "Labels", "Precision", "Recall", "Mistakes", "Taken for"];
const NAMES = { served: "Served", estimated: "Estimated" };

/** The figures to show, with the name of their basis, or null if nothing is scored. */
function chosen(quality) {
  const known = Object.keys(NAMES).filter((basis) => quality?.[basis].events);
  const basis = known.length > 1 ? byId("bases").querySelector(":checked").value : known[0];
  return basis ? { ...quality[basis], basis, name: NAMES[basis], hasRival: known.length > 1 } : null;
}

export function qualityFigures({ quality }) {
  const shown = chosen(quality);
  if (!shown) return ["Accuracy", "Lowest recall"].map((name) => figure(name, UNKNOWN, "nothing scored yet"));
  const { name, accuracy, events, lowest_recall: lowest } = shown;
  return [
    figure(`${name} accuracy`, percent(accuracy), `over ${count(events, "label")}`),
    figure(`Lowest ${name.toLowerCase()} recall`, percent(lowest?.recall ?? null),
      lowest ? [word(lowest.label), `, ${count(lowest.events, "label")}`] : "", lowest?.recall < 0.5 ? "bad" : ""),
  ];
}

function explanation({ basis, events, log_loss, abstentions, hasRival }) {
  const meaning = basis === "served"
    ? `The answers that were really given, against ${count(events, "label")} that came for them.`
    : `An estimate, from ${count(events, "labelled event")} scored just before being learned.`;
  const step = basis === "served" || hasRival ? "" : " For served figures, use streamnb join, or put each " +
    "prediction into its labelled event.";
  const loss = log_loss === null ? "" : ` Log loss ${log_loss.toFixed(3)}.`;
  const abstained = abstentions ? ` ${percent(abstentions)} were abstentions.` : "";
  return element("p", { className: "basis" }, meaning + abstained + loss + step);
}

function classRow({ label, events, precision, recall, mistakes, taken_for }) {
  const ratio = (share) => [element("span", { className: "ratio" }, percent(share)), share === null ? "" : bar(share)];
  const chips = taken_for.map(([answer, times]) =>
    element("span", { className: "chip", share: times / mistakes },
      answer === null ? element("i", {}, "abstained") : word(answer), " ", small(`×${whole(times)}`)));
  const others = taken_for.reduce((left, [, times]) => left - times, mistakes);
  const takenFor = [...chips, others ? small(`others ×${whole(others)}`) : mistakes ? "" : UNKNOWN];
  const cells = [word(label), whole(events), ratio(precision), ratio(recall), whole(mistakes), takenFor];
  // On a phone the table has no head, and each cell carries its own heading.
  return element("tr", { className: mistakes ? "" : "faultless" }, cells.map((cell, at) =>
    element("td", {}, at ? element("small", { className: "own-heading" }, HEADINGS[at]) : "", cell)));
}

function drawClasses(shown) {
  const classes = firstFew("classes", shown.classes, { few: CLASSES_SHOWN, total: shown.class_count, noun: "classes" });
  const head = element("thead", {}, element("tr", {}, HEADINGS.map((heading) => element("th", {}, heading))));
  show("classes", explanation(shown), classes.length ? element("table", {}, head, element("tbody", {}, classes.map(classRow))) : "");
}

function drawCurve({ name, curve }) {
  update(byId("curve-title"), `${name} accuracy `, small("by labels ago"));
  if (!curve.length) return show("curve", empty("Too few labels so far."));
  const points = curve.map(([ago, accuracy]) => [-ago, accuracy]).sort(([a], [b]) => a - b);
  const x = axis(Math.min(points[0][0], -4), 0, (ago) => (ago ? compact(-ago) : "now"));
  const y = axis(Math.min(0.96, ...points.map(([, accuracy]) => accuracy)), 1, percent, 0.01);
  show("curve", chart({ title: "accuracy", width: byId("curve").clientWidth, x, y, series: [{ points }] }));
}

function drawCalibration({ name, calibration, calibration_error: error }) {
  const gap = error === null ? "" : `, off by ${(100 * error).toFixed(1)} points`;
  update(byId("calibration-title"), `${name} calibration `, small(`accuracy by confidence${gap}`));
  if (!calibration.length) return show("calibration", empty("No scored answer had a confidence."));
  const most = Math.max(...calibration.map(([, , events]) => events));
  const points = calibration.map(([said, right, events]) => [said, right, 3 + 4 * Math.sqrt(events / most)]);
  const [both, width] = [{ ticks: [0, 0.25, 0.5, 0.75, 1], format: percent }, byId("calibration").clientWidth];
  show("calibration", chart({ title: "calibration", width, x: both, y: both, series: [{ points }], diagonal: true }));
}

export function drawQuality({ quality }) {
  const shown = chosen(quality);
  for (const card of document.querySelectorAll(".quality")) card.hidden = !shown;
  if (!shown) return;
  byId("bases").hidden = !shown.hasRival;
  drawClasses(shown);
  drawCurve(shown);
  drawCalibration(shown);
}
