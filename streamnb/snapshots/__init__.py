"""Stored state: the model's tables with the offsets they cover, so that restoring is loading and seeking."""
