"""What the benchmarks on Kafka share: topics, the workers' processes, and the meter that watches them."""
