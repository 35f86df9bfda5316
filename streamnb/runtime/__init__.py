"""What any long-running process needs, with no knowledge of Kafka."""
