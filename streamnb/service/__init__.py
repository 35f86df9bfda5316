"""What the worker and the join share above the Kafka client."""
