"""Models that are fitted from nothing on all of a stream's history, as a nightly job would fit them."""

from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, SplineTransformer
from sklearn.svm import LinearSVC

from benchmarks.streams import Event, Stream, labels

FOLDS = 4
TEXT_COSTS, TABLE_COSTS = (0.4,), (0.02, 0.1, 0.5)  # the values of the SVM's C that are tried
UNSEEN_MARGIN = -1.5  # of a class that a fold has no example of
MOST_ROUNDS, ROUNDS_WITHOUT_GAIN, VALIDATE_EVERY = 400, 15, 5


class Retrained:
    """Making one fits it. Its probabilities have a column for each of the stream's classes."""

    def __init__(self, stream: Stream, history: list[Event]) -> None:
        self._stream = stream
        self._classes, self._targets = np.unique(labels(history), return_inverse=True)

    def predict_many(self, events: list[Event]) -> NDArray[np.float64]:
        known = pd.DataFrame(self._probabilities(events), columns=self._classes)
        return known.reindex(columns=self._stream.classes, fill_value=0).to_numpy()

    def _probabilities(self, events: list[Event]) -> NDArray[np.float64]:
        raise NotImplementedError


class Linear(Retrained):
    """A linear SVM. Cross-validation chooses its C, and the weights that turn margins and priors into probabilities."""

    def __init__(self, stream: Stream, history: list[Event]) -> None:
        super().__init__(stream, history)
        self._log_prior = np.log(np.bincount(self._targets))
        self._encoder = _column_encoder(stream)
        rows = self._encoder.fit_transform(self._frame(history))
        costs = TEXT_COSTS if stream.fields_of("text") else TABLE_COSTS
        calibrations = {cost: self._calibrate(rows, cost) for cost in costs}
        best = min(costs, key=lambda cost: calibrations[cost].fun)
        self._svm, self._weights = _svm(best).fit(rows, self._targets), calibrations[best].x

    def _probabilities(self, events: list[Event]) -> NDArray[np.float64]:
        margins = self._margins(self._svm, self._encoder.transform(self._frame(events)))
        return softmax(self._logits(margins, self._weights), axis=1)

    def _calibrate(self, rows: Any, cost: float) -> Any:
        margins = np.empty((len(self._targets), len(self._classes)))
        for train, test in KFold(FOLDS, shuffle=True, random_state=0).split(margins):
            margins[test] = self._margins(_svm(cost).fit(rows[train], self._targets[train]), rows[test])

        def log_loss(weights: NDArray[np.float64]) -> float:
            logs = log_softmax(self._logits(margins, weights), axis=1)
            return -np.take_along_axis(logs, self._targets[:, None], axis=1).mean()

        return minimize(log_loss, x0=[1, 0])

    def _margins(self, svm: LinearSVC, rows: Any) -> NDArray[np.float64]:
        decisions = svm.decision_function(rows)
        margins = np.full((len(decisions), len(self._classes)), UNSEEN_MARGIN)
        margins[:, svm.classes_] = np.column_stack([-decisions, decisions]) if decisions.ndim == 1 else decisions
        return margins

    def _logits(self, margins: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
        return weights[0] * margins + weights[1] * self._log_prior

    def _frame(self, events: list[Event]) -> pd.DataFrame:
        blanks = {name: 0 if kind == "number" else "" for name, kind in self._stream.fields.items()}
        return pd.DataFrame(events, columns=list(blanks)).fillna(blanks)


class Boosted(Retrained):
    """LightGBM. Early stopping on every fifth event chooses the number of rounds, and it then learns every event."""

    def __init__(self, stream: Stream, history: list[Event]) -> None:
        super().__init__(stream, history)
        self._numbers = stream.fields_of("number")
        self._codes = {
            name: {value: code for code, value in enumerate(dict.fromkeys(event.get(name) for event in history))}
            for name in stream.fields_of("category")
        }
        options = {"num_threads": 1, "verbose": -1, "lambda_l2": 1, "feature_fraction": 0.7}
        options["min_data_in_leaf"] = int(np.clip(len(history) // 50, 3, 20))
        if len(self._classes) > 2:
            options |= {"objective": "multiclass", "num_class": len(self._classes)}
        else:
            options |= {"objective": "binary"}
        rows, validates = self.matrix(history), np.arange(len(history)) % VALIDATE_EVERY == 0

        def dataset(chosen: Any) -> lightgbm.Dataset:
            return lightgbm.Dataset(rows[chosen], self._targets[chosen], categorical_feature=[*range(len(self._codes))])

        stop = lightgbm.early_stopping(ROUNDS_WITHOUT_GAIN, verbose=False)
        search = lightgbm.train(options, dataset(~validates), MOST_ROUNDS, [dataset(validates)], callbacks=[stop])
        self.booster = lightgbm.train(options, dataset(slice(None)), search.best_iteration)

    def matrix(self, events: list[Event]) -> NDArray[np.float64]:
        """Categories' codes, then numbers. An unseen category and a missing number are NaN."""
        columns = [[codes.get(event.get(name)) for event in events] for name, codes in self._codes.items()]
        columns += [[event.get(name) for event in events] for name in self._numbers]
        return np.ascontiguousarray(np.array(columns, float).T)

    def _probabilities(self, events: list[Event]) -> NDArray[np.float64]:
        chances = self.booster.predict(self.matrix(events), num_threads=1)
        return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances


def _svm(cost: float) -> LinearSVC:
    return LinearSVC(C=cost, dual=True, tol=0.05, random_state=0)


def _column_encoder(stream: Stream) -> ColumnTransformer:
    words = TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), min_df=2, sublinear_tf=True)
    splines = make_pipeline(QuantileTransformer(n_quantiles=100, random_state=0), SplineTransformer())
    return ColumnTransformer(
        [
            *((f"words of {name}", words, name) for name in stream.fields_of("text")),
            *((f"characters of {name}", characters, name) for name in stream.fields_of("text")),
            ("categories", OneHotEncoder(handle_unknown="ignore"), stream.fields_of("category")),
            ("numbers", splines, stream.fields_of("number")),
        ]
    )
