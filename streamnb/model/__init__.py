"""The model: count tables and the arithmetic on them. It does no I/O, reads no clock and knows nothing of Kafka."""
