"""From a user's files and the names of their classes to a data set, the same for folders and tables."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from seqdraw.data.changes import content_keys
from seqdraw.data.decode import depth_notes
from seqdraw.data.images import ImageData, ImageFiles
from seqdraw.data.listing import file_split
from seqdraw.data.names import in_order, respellings
from seqdraw.data.phrases import counted, some
from seqdraw.data.splits import hold_out_by_key
from seqdraw.errors import UserError

TEST_SHARE = 0.2
# A path relative to the root, and the name of its class.
Labelled = tuple[str, str]


def labelled_data(
    root: Path,
    train: Sequence[Labelled],
    test: Sequence[Labelled],
    origins: tuple[str, str],
    notes: Sequence[str],
    where: Callable[[str], str],
    cache_dir: Path,
) -> ImageData:
    """With no `test` images, about a fifth of the others test. `where` finds a test class, for messages."""
    known, tested = {name for _, name in train}, {name for _, name in test}
    unseen = in_order(tested - known)
    for name, other in respellings(unseen, known).items():
        raise UserError(f"{where(name)} is spelled {name!r} for testing and {other!r} for training. Use one spelling.")
    # With no class in common, it is a retrieval split.
    if 0 < len(unseen) < len(tested):
        raise UserError(f"{where(unseen[0])} is not a training class. Add training images of it, or remove it.")
    names = [*in_order(known), *unseen]
    numbers = {name: number for number, name in enumerate(names)}
    first, second = (
        file_split(root, [(path, numbers[name]) for path, name in part], upright=True) for part in (train, test)
    )
    if not test:
        assert isinstance(first.images, ImageFiles)
        first, second = hold_out_by_key(first, content_keys(first.images, cache_dir), TEST_SHARE)
        origins = (origins[0], "the same place: about a fifth, chosen by each file's content")
    notes = [*notes, *depth_notes(first, second)]
    if alike := respellings(in_order(known), in_order(known)):
        notes.append(
            f"These are separate classes: {some([f'{name!r} and {other!r}' for name, other in alike.items()])}."
        )
    if not unseen and (untested := [names[label] for label in np.setdiff1d(first.labels, second.labels)]):
        notes.append(f"No test image for {counted(len(untested), 'class', 'classes')}: {some(untested)}.")
    return ImageData(first, second, len(names), class_names=tuple(names), notes=tuple(notes), origins=origins)
