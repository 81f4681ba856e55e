"""Our code beside its peers, in one run. `scripts/benchmark.py` is the command."""
