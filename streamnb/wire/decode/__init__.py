"""From a record's bytes to an event, with its id, label and time."""
