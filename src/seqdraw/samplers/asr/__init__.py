"""Adaptive sampling with reward (Dou et al., 2022). Settings follow PADS (Roth et al., 2020)."""
