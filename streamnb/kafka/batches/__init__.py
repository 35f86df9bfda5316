"""Kafka's record batch format, read and written a whole batch at a time."""
