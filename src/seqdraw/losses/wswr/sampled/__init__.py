"""The WSWR loss by policy gradient, as the paper estimates it."""
