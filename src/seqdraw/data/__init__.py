"""Data sets: readers, splits, label noise, augmentation and loaders."""

import sys

from seqdraw.data.disk import index_files, listing, sources

# Readers that were written after the manual's example import these three by their former names.
for _module in (index_files, listing, sources):
    sys.modules[_module.__name__.replace(".disk", "")] = _module
