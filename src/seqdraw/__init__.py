"""Sampling as a sequence of decisions: the WSWR top-k loss and the ASR negative sampler."""

__version__ = "0.3.0"
