"""How good the model's answers are: those that were served, and an estimate from a sample of the other labels."""
