"""What a model tells people: why it gave an answer, what it has learned, and how good it is."""
