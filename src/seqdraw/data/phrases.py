"""Counts and examples, as messages about data give them."""

from collections.abc import Collection
from itertools import islice


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def some(items: Collection[object], most: int = 3) -> str:
    """The first few, on one line that any terminal can print."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    texts = map(str, islice(items, most))
    return ", ".join(text if text.isprintable() else repr(text) for text in texts) + rest
