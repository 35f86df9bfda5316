"""streamnb beside its peers, in one run on one machine. Start with `python -m benchmarks --help`."""
