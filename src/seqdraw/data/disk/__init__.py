"""Finding, unpacking, listing and caching files. A new method or data set needs no change here."""
