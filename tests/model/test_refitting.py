"""Refits on another thread, as a worker has them."""

import threading

import numpy as np
import pytest

from streamnb.engine import Engine
from streamnb.settings.load import Settings
from tests.model.made_up import MIXED, accuracy, messages, trained


def no_pause():
    pass


@pytest.fixture
def serving():
    """A model that refits in the background, and has since learned enough for a refit to be due."""
    classifier = trained(MIXED, messages(3000, classes=3)[:1500])
    assert classifier._model.refit_in_background(no_pause) is None
    assert classifier._model._tables.fit.support == pytest.approx(1500)
    classifier.learn_many(messages(3000, classes=3)[1500:])
    return classifier


def test_no_prediction_snapshot_or_summary_waits_for_a_refit(serving):
    fit = serving._model._tables.fit
    assert accuracy(serving, messages(200, classes=3, seed=1)) > 0.8
    serving.summary()
    assert serving._model.state().arrays["fit.weights"].tolist() == fit.weights.tolist()
    assert serving._model._tables.fit is fit


def test_a_refit_in_slices_gives_the_fit_that_waiting_would_have(serving):
    pauses, twin = [], trained(MIXED, messages(3000, classes=3))
    serving._model.refit_in_background(lambda: pauses.append(1))()
    assert len(pauses) > 10
    np.testing.assert_allclose(serving._model._tables.fit.weights, twin._model.state().arrays["fit.weights"], atol=1e-6)
    assert serving._model.refit_in_background(no_pause) is None


def test_other_threads_learn_and_predict_while_a_refit_runs(serving):
    more = iter(messages(10_000, classes=3, seed=1))

    def learn_and_predict():
        serving.learn_many([next(more) for _ in range(50)])
        serving.predict(next(more))

    def pause():
        thread = threading.Thread(target=learn_and_predict)
        thread.start()
        thread.join(30)
        assert not thread.is_alive()

    serving._model.refit_in_background(pause)()
    assert serving.learned > 3500
    assert serving._model._tables.fit.support == pytest.approx(3000)
    assert accuracy(serving, messages(500, classes=3, seed=2)) > 0.85


def test_a_refit_that_a_new_class_overtakes_starts_again(serving):
    fit = serving._model._tables.fit
    serving._model.refit_in_background(lambda: serving.learn(messages(1)[0] | {"id": None}, "late"))()
    assert serving._model._tables.fit is fit
    serving._model.refit_in_background(no_pause)()
    assert serving._model._tables.fit.support > 2999


def test_a_small_model_is_refitted_at_once():
    classifier = trained(MIXED, messages(20))
    classifier._model.refit_in_background(no_pause)
    classifier.learn_many(messages(20, seed=1))
    assert classifier._model.refit_in_background(no_pause) is None
    assert classifier._model._tables.fit.support == pytest.approx(40)


def test_the_engine_runs_a_due_refit_on_a_thread(serving):
    engine = Engine(Settings(fields=MIXED), serving._model)
    engine.refit_in_background()
    engine._refit_thread.join()
    assert serving._model._tables.fit.support == pytest.approx(3000)
