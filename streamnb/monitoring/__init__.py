"""What an operator sees of a running process: logs, metrics, health checks and the status page."""
