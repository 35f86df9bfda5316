"""Weighted Naive Bayes, the default method. docs/method.md has the formulas.

A score is a weighted sum of several kinds of evidence. Each is one module, with a `score`:

    words, numbers             are read from the counts
    linear, forest, vectors    are read from what the last fit found

`scoring.py` adds them up, and `familiarity.py` doubts an event that is unlike those learned. `training/` makes a `Fit`
from the counts and the events in `sample.py`.
"""
