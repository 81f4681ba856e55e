"""Reads users' own images, from folders or from a table, however they were laid out or saved."""
