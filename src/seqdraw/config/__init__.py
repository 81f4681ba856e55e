"""From a command line to typed configs, for training and for the report alike. It imports no torch."""
