"""Dou et al., 2022: the locked recipe, the printed figures of each table, and the statistics of its curves."""
