"""Reads what earlier releases stored, in today's format. Only code that opens a record or a cache imports it.

Format 1 was written by version 0.1 (commits 9302e3d and 63f9ee9) and version 0.2 (241b023 and 4ba1574). Nothing here
writes: a run's files change only when it resumes, under its lock.
"""
