"""`streamnb run`: learns from the labelled topics, and answers the unlabelled ones. Start at `loop.py`."""
