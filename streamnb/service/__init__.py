"""What the worker and the join share: the process around their loops, the warm-up, and sending output."""
