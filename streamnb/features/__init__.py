"""From an event's fields to features: 64-bit keys that stand for words and values."""
