"""The training loop and what surrounds it: devices, ranks, the run folder, signals and tracking."""
