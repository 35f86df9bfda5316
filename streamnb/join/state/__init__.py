"""The join's state: a changelog topic, which is the source of truth, and a cache of it on disk."""
