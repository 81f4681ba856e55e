"""What people's names for splits and classes mean."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from seqdraw.errors import UserError

# One name, or several. A number too, as YAML reads `0` as one.
Names = str | int | Sequence[str | int] | None
_ROLES = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval", "evaluation"), "val"),
}
_FILLER = "set|data|dataset|images?|imgs?|split|seg"
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def split_role(name: str, strict: bool = False) -> str | None:
    """One of "train", "test" and "val" for names such as `Training` or `seg_test`. Unless `strict`, `test_hard` too."""
    words = [re.sub(rf"({_FILLER})$", "", word.lower()) for word in _WORD.findall(name)]
    roles = {_ROLES[word] for word in words if word in _ROLES}
    if len(roles) != 1 or (strict and any(word and word not in _ROLES for word in words)):
        return None
    return roles.pop()


def search_role(name: str) -> str | None:
    """Either "query" or "gallery", for the names that data sets for retrieval give those."""
    return {"query": "query", "queries": "query", "gallery": "gallery"}.get(name.casefold())


def composed(name: str) -> str:
    """macOS and other systems spell accents with different code points."""
    return unicodedata.normalize("NFC", name)


def in_order(names: Iterable[str]) -> list[str]:
    """Alphabetical, but numbers sort as numbers: 2 before 10, and `grade2` before `grade10`."""
    names = sorted(names)
    if all(map(_NUMBER.fullmatch, names)):
        return sorted(names, key=float)
    return sorted(names, key=lambda name: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(40), name))


def respellings(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Those of `names` that look like another spelling of a `known` one: `Cats` of `cat`, or `01` of `1`."""

    def outline(name: str) -> str:
        return re.sub(r"(?<!\d)0+(?=\d)|(?<=\w)[\s_-]+|(?<=\w{3})s$", "", name.strip().casefold())

    outlines = {outline(name): name for name in known}
    return {name: outlines[outline(name)] for name in names if outlines.get(outline(name), name) != name}


def listed(key: str, value: Names) -> list[str]:
    """The value of a setting that takes one name or several."""
    # The command line passes these settings on as text, so that `007` and accents survive.
    if isinstance(value, str) and (inside := re.fullmatch(r"\[(.+)\]", value)):
        value = [name.strip().strip("'\"") for name in inside[1].split(",")]
    values = [] if value is None else value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    if not all(isinstance(item, str | int | float) for item in values):
        raise UserError(f"{key}={value!r} is not allowed. Give a name, or a list of names.")
    return list(dict.fromkeys(map(str, values)))
