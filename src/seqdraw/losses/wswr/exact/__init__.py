"""The WSWR loss by quadrature. `docs/exact-loss.md` derives it."""
