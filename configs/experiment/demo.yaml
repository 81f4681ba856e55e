# Offline, about a minute.
grids:
  - {dataset: demo, loss: wswr_exact, noise: 0.2}
