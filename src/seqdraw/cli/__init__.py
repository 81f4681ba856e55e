"""The command lines: Hydra wiring, checks on a config, and entry points."""
