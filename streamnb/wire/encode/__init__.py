"""From the model's answers to the bytes of predictions and dead letters."""
