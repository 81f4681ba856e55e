"""The errors that runs end with, and the argument checks that raise them."""

import math
from collections.abc import Collection
from numbers import Integral, Real


class UserError(ValueError):
    """Names a cause and a fix. The command line prints it without a traceback."""


class Ambiguous(UserError):
    """Data that can be read in two ways. With the reader's arguments `literally`, it is taken as it stands."""

    def __init__(self, message: str, **literally: object) -> None:
        super().__init__(message)
        self.literally = literally


class WrongEncoding(UserError):
    """A file whose bytes are not text in the encoding that it was read with."""


def check_count(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise UserError(f"{name}={value!r} is not allowed. Use a whole number, {minimum} or more.")
    if maximum is not None and int(value) > maximum:
        raise UserError(f"{name}={value!r} is past the limit. Use {maximum:,} or less.")


def check_number(name: str, value: object, low: float = 0.0, high: float = math.inf, *, above: bool = False) -> None:
    """Require a finite number from `low` (excluded if `above`) to `high`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and low <= number <= high) or (above and number == low):
        lower = f"above {low:g}" if above else f"from {low:g}"
        upper = f" up to {high:g}" if high < math.inf else ""
        raise UserError(f"{name}={value!r} is out of range. Use a number {lower}{upper}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise UserError(f"{name}={value!r} is unknown. Use one of: {', '.join(choices)}.")


class Diverged(ArithmeticError):
    """Training reached NaN or infinity. Trying again would reach it again."""
