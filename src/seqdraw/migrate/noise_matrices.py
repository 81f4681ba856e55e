"""Up to version 0.2, a noise matrix could be UTF-16 or Windows text. A run is named by its bytes, so they must stay."""

import codecs
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from seqdraw.config.schema import Config


@contextmanager
def with_matrix_in_utf_8(config: Config) -> Iterator[Config]:
    """A stored run's config, which names a copy of its matrix while the block lasts."""
    is_matrix = config.noise._target_ == "seqdraw.data.noise.matrix"
    if not is_matrix or config.noise_file.suffix.lower() == ".npy" or not config.noise_file.is_file():
        yield config
        return
    content = config.noise_file.read_bytes()
    # Only a comment can have a byte that is not ASCII.
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, config.noise_file.name)
        copy.write_bytes(content.decode(encoding, errors="replace").encode())
        yield replace(config, noise=replace(config.noise, arguments=config.noise.arguments | {"file": str(copy)}))
