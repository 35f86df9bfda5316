"""`python -m streamnb` is the `streamnb` command."""

from streamnb.cli import main

main()
