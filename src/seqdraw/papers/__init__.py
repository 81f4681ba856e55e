"""Each paper's locked recipe and printed scores."""
