"""The default method: evidence read from the counts, and weights fitted to say how far to trust each kind."""
