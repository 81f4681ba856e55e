"""From run folders to tables, plots, claims and a page. It reads nothing else. See `docs/reproducing.md`."""
