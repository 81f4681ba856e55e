"""Feng et al., ICML 2023: the locked recipe, and the printed figures of each table."""
