"""Writes the golden snapshot of the current format version: python -m tests.snapshots.golden

Run it once for each new version, and keep the older files: they prove that users' snapshots still load.
"""

from pathlib import Path

from streamnb.model.model import Model
from streamnb.settings.load import Settings
from streamnb.snapshots import format
from streamnb.snapshots.progress import Generation, Progress, Skip
from tests.model.made_up import batch_of

FOLDER = Path(__file__).parent
FIELDS = {"text": "text", "country": "category", "total": "number"}
SETTINGS = Settings(fields=FIELDS)
PROGRESS = Progress({"labels": {0: 40, 1: 30}}, {"labels": "topic-id"}, since=1_700_000_000.0)
GENERATION = Generation(3, "rollback", (Skip("labels", 1, 10, 19, "topic-id"),), replayed=True, rebuilt_for="recipe")

WORDS = {"ham": ["lunch", "meeting", "naïve", "明天"], "spam": ["prize", "winner", "free", "中奖"]}
LABELS = ["ham", "ham", "spam"] * 20
EVENTS = [
    {
        "text": f"{WORDS[label][n % 4]} today {WORDS[label][n // 4 % 4]}",
        "country": ["fr", "jp", "br", "ke", "ca"][n % 5],
        "total": n * (7.5 if label == "spam" else 1.5),
    }
    for n, label in enumerate(LABELS)
]


def taught_model():
    model = Model(SETTINGS.fields, SETTINGS.model)
    model.process(batch_of(EVENTS, LABELS))
    model.process(batch_of(EVENTS[:1]))  # so that it holds fitted weights
    return model


if __name__ == "__main__":
    path = FOLDER / f"golden-{format.VERSION}.safetensors"
    format.write(path, format.Snapshot(taught_model().state(), PROGRESS, GENERATION))
    print(path)
