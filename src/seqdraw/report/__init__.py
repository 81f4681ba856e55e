"""From run folders to tables, plots, claims and a page. It reads nothing else. `docs/report.md` has the rules."""
