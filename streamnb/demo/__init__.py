"""The real worker on a broker inside this process, fed a stream of events."""
