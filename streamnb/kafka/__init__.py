"""Reading and writing Kafka exactly once, for the worker and the join. It knows nothing of models or events."""
