"""Weighted sampling without replacement as a loss (Feng et al., ICML 2023)."""
