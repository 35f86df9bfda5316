"""Commits a turn's output together with its offsets."""
