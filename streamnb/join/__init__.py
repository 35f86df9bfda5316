"""Late labels: matches feedback to its events by id, and writes labelled events for the worker to learn.

unlabelled ──┐                                     ┌─► labelled events
predictions ─┼─► router ─► by-id topic ─► matcher ─┤
feedback ────┘                                     └─► changelog ─► cache on disk
"""
