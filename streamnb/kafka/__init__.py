"""The worker, and all that it says to Kafka."""
