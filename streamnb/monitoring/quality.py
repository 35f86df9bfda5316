"""The model's quality as monitoring shows it: one figure for calibration, and the classes ranked by their mistakes."""

from heapq import nlargest
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamnb.model.quality.figures import Quality

CLASSES_LISTED = 200
TAKEN_FOR_LISTED = 3
ENOUGH_LABELS = 20  # with fewer, a class's low recall may be chance


def calibration_error(quality: "Quality") -> float | None:
    """The expected calibration error: the mean over events of |confidence - accuracy| in their bin."""
    bins = [each for each in quality.calibration if each.events]
    gaps = sum(each.events * abs(each.confidence - each.accuracy) for each in bins)
    return gaps / sum(each.events for each in bins) if bins else None


def quality_report(quality: "Quality") -> dict[str, Any]:
    mistakes = {label: _mistakes(quality, label) for label in quality.classes}
    ranked = sorted(mistakes, key=lambda label: (-sum(mistakes[label].values()), label))
    return {
        "events": quality.events,
        "accuracy": quality.accuracy,
        "log_loss": quality.log_loss,
        "abstentions": quality.abstentions,
        "calibration_error": calibration_error(quality),
        "calibration": [[each.confidence, each.accuracy, each.events] for each in quality.calibration if each.events],
        "curve": [[point.labels_ago, point.accuracy] for point in quality.curve],
        "lowest_recall": _lowest_recall(quality),
        "class_count": len(ranked),
        "classes": [_class_report(quality, label, mistakes[label]) for label in ranked[:CLASSES_LISTED]],
    }


def _mistakes(quality: "Quality", label: str) -> dict[str | None, int]:
    """What the class's events were taken for. None counts the abstentions."""
    return {answer: count for answer, count in quality.confusion.get(label, {}).items() if answer != label and count}


def _class_report(quality: "Quality", label: str, mistakes: dict[str | None, int]) -> dict[str, Any]:
    taken_for = nlargest(TAKEN_FOR_LISTED, mistakes.items(), key=lambda item: item[1])
    figures = quality.classes[label]._asdict()
    return {"label": label, **figures, "mistakes": sum(mistakes.values()), "taken_for": taken_for}


def _lowest_recall(quality: "Quality") -> dict[str, Any] | None:
    """Accuracy hides a rare class, and so does a ranking by the number of mistakes."""
    known = {label: each for label, each in quality.classes.items() if each.recall is not None}
    if not known:
        return None
    label = min(known, key=lambda label: (known[label].events < ENOUGH_LABELS, known[label].recall, label))
    return {"label": label, **known[label]._asdict()}
