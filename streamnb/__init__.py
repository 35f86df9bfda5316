"""A Kafka worker that learns while it serves."""
