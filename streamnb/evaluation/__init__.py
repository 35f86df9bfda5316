"""Test-then-train evaluation, as `streamnb replay --evaluate` does it: each event is scored before it is learned."""
