"""Decodes the user's tables and lists, whose encoding `dataset.encoding` names."""

from pathlib import Path

from seqdraw.errors import UserError
from seqdraw.files import read_text

ENCODING_KEY = "dataset.encoding"


def own_text(file: Path, encoding: str | None) -> str:
    try:
        text = read_text(file, encoding, ENCODING_KEY)
    except OSError as error:
        raise UserError(f"Cannot read {file} ({error.strerror}). Make it readable, or name another file.") from None
    if "\0" in text:
        raise UserError(
            f"{file} is not plain text. Save it as UTF-8 text, which Excel calls CSV UTF-8. "
            f"If it is UTF-16, set {ENCODING_KEY}=utf-16."
        )
    # Files that were joined have a byte order mark at each seam.
    return text.replace("\ufeff", "")
