"""Where the package and its configs are."""

from pathlib import Path

PACKAGE = Path(__file__).parent


def config_dir() -> Path:
    """Inside the package once installed, and beside `src/` in a checkout."""
    return PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parents[1] / "configs"
