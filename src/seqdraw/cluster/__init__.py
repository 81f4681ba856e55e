"""Runs a sweep on many GPUs: as a SLURM job array, or on one workstation."""
