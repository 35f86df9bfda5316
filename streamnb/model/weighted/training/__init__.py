"""Makes a fit. `fitting.py` has the steps in order. Predicting uses nothing in here."""
