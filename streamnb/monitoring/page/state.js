// Is it working? The state beside the page's name, and the notices that give a cause and the next step.

import { byId, element, message, show, update, word } from "./elements.js";
import { duration } from "./formats.js";

const DEAD_LETTER_SHARE = 0.01; // as in the alert

const names = (topics) =>
  topics?.length ? topics.flatMap((topic, at) => [at ? " or " : "", element("code", {}, topic)]) : ["a topic that it reads"];

const notice = (kind, headline, ...details) =>
  element("p", { className: `notice ${kind}` }, element("strong", {}, headline), " ", ...details);

// A notice holds no running clock, so it stays in place, and selected, for as long as it is true.
function showState(text, kind, notices) {
  update(byId("state"), text);
  byId("state").className = kind;
  document.title = `${text} · streamnb`;
  document.body.classList.toggle("stale", kind === "gone");
  update(byId("notices"), notices);
}

export function drawSilence(cause, seconds) {
  const details = `${cause} Any figures below are the last that it gave.`;
  showState(`Not answering for ${duration(seconds)}`, "gone", [notice("bad", "The process is not answering.", details)]);
}

function problemState({ waiting_for, cause, seconds }) {
  if (!waiting_for) {
    const advice = "Something in a turn, such as an extractor, has not returned. Look at the log.";
    return [`Stalled for ${duration(seconds)}`, "bad", [notice("bad", "The loop has stopped turning.", advice)]];
  }
  const kind = cause ? "bad" : "waiting";
  return [`Not serving for ${duration(seconds)}`, kind, [notice(kind, `Waiting for ${waiting_for}.`, message(cause ?? ""))]];
}

function workerState({ model, topics, totals, history, dead_letters }) {
  const classes = model?.summary?.classes;
  if (model && (model.learned < 2 || classes < 2)) {
    const known = classes ? ["It knows only the class ", word(model.summary.telling[0].label), ". "] : [];
    const step = ["Send labelled events of at least two classes to ", ...names(topics.labelled), "."];
    return ["Untrained", "waiting", [notice("waiting", "The model can only abstain.", known, step)]];
  }
  const lately = (rate) => history.reduce((sum, sample) => sum + (sample.age < 60 ? sample[rate] : 0), 0);
  if (lately("abstained") > lately("predicted")) {
    const advice = "Their reason is in each prediction. Check [model] min_confidence and thresholds.";
    return ["Serving", "good", [notice("waiting", "Most answers of the last minute were abstentions.", advice)]];
  }
  const step = ["Send unlabelled events to ", ...names(topics.unlabelled), "."];
  const isIdle = topics.unlabelled?.length && !totals.predicted && !totals.abstained && !dead_letters.length;
  return ["Serving", "good", isIdle ? [notice("", "This replica has answered no event yet.", step)] : []];
}

function joinState({ join, topics, no_predictions_cause }) {
  const notices = [];
  if (!join || !Object.values(join).some(Boolean)) {
    notices.push(notice("", "Nothing to match yet.", "Send events to ", names(topics.unlabelled),
      " and their labels to ", names(topics.feedback), ", under the same id."));
  } else if (join.unmatched > join.matched) {
    const advice = "Check that labels hold their event's id, and that they come within [join] keep.";
    notices.push(notice("waiting", "Most labels have found no event.", advice));
  }
  if (no_predictions_cause) {
    notices.push(notice("waiting", "Served quality is not measured.", "The join cannot read ",
      names(topics.predictions), ". ", no_predictions_cause));
  }
  return ["Matching", "good", notices];
}

function deadLetterNotices({ dead_letters, totals, join }) {
  const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
  const used = join ? join.written + join.waiting_events + join.waiting_labels : sum(Object.values(totals));
  if (sum(dead_letters.map(({ count }) => count)) <= DEAD_LETTER_SHARE * used) return [];
  return [notice("waiting", "Over 1% of events were dead letters.", "The commonest cause is ",
    element("a", { href: "#dead-letters" }, dead_letters[0].cause), ".")];
}

export function drawState(status) {
  const { command, group, uptime, problem, snapshot } = status;
  const [text, kind, notices] = problem ? problemState(problem) : (command === "join" ? joinState : workerState)(status);
  if (snapshot.error) notices.push(notice("bad", "Snapshots are failing.", message(snapshot.error)));
  showState(text, kind, [...notices, ...deadLetterNotices(status)]);
  show("about", command === "join" ? "Join of group " : "Worker of group ", word(group), ` · up ${duration(uptime)}`);
}
