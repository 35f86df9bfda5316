"""The join's state: a changelog topic, which is the truth, and a cache of it on disk."""
