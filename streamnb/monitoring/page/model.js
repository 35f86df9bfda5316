// What the model has learned.

import { bar, element, empty, facts, firstFew, row, show, small, table, word } from "./elements.js";
import { UNKNOWN, duration, mebibytes, whole } from "./formats.js";

const CLASSES_SHOWN = 8;
const FIELDS_SHOWN = 8;

// Zero means that nothing could be measured yet, and not that the field is ignored.
const weightText = (weight) => (!weight ? "unknown" : weight < 0.01 ? "<0.01" : weight.toFixed(2));

function drawTelling({ telling, classes, fields }) {
  const shown = firstFew("telling", telling, { few: CLASSES_SHOWN, total: classes, noun: "classes" });
  const rows = shown.map(({ label, count, features }) => {
    const strongest = Math.max(...features.map(({ weight }) => weight));
    const chips = features.map(({ field, feature, weight }) =>
      element("span", { className: "chip", share: weight / strongest || 0 },
        fields.length > 1 ? [small(word(field)), " "] : "", word(feature)));
    return row([word(label), " ", small(whole(count))], chips);
  });
  show("telling", rows.length ? table(rows) : empty("Nothing has been learned yet."));
}

function drawFields({ fields }) {
  const heaviest = Math.max(...fields.map(([, weight]) => weight)) || 1;
  show("fields", table(firstFew("fields", fields, { few: FIELDS_SHOWN, noun: "fields" })
    .map(([name, weight]) => row(word(name), bar(weight / heaviest), weightText(weight)))));
}

export function drawModel({ model, snapshot }) {
  for (const card of document.querySelectorAll(".model")) card.hidden = !model;
  if (!model) return;
  const { method, features, summary } = model;
  const stored = snapshot.age === null ? "none stored yet" : `current ${duration(snapshot.age)} ago`;
  show("model", facts([
    ["Method", `${method} Naive Bayes`],
    ["Classes", summary ? whole(summary.classes) : UNKNOWN],
    ["Features", whole(features)],
    ["Memory", summary ? `${mebibytes(summary.memory_bytes)} of ${mebibytes(summary.memory_limit)}` : UNKNOWN],
    ["Snapshot", snapshot.error ? `failing, ${stored}` : stored],
  ]));
  if (summary) {
    drawTelling(summary);
    drawFields(summary);
  } else {
    for (const id of ["telling", "fields"]) show(id, empty("Reading the model."));
  }
}
