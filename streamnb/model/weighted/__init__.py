"""Weighted Naive Bayes, the default method. docs/method.md has the formulas.

A score is a weighted sum of several kinds of evidence, each of which is one module:

    words, numbers             are read from the counts. Each has `prepare`, `score` and `describe`
    interactions, residuals    are fitted to the error that the others leave. Each is a `Booster`, and has `score`

`scoring.py` adds them up. `fitting.py` finds their weights on the events in `sample.py`.
"""
