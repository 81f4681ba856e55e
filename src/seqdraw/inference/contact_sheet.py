"""Pictures of many images: queries beside their nearest ones, and suspects with their labels."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seqdraw.data.decode import decode
from seqdraw.data.images import Array, ImageFiles
from seqdraw.data.rendering import Rendering
from seqdraw.errors import UserError
from seqdraw.inference.gallery import Match

MOST_QUERIES, MOST_MATCHES = 20, 10
_SUSPECTS_IN_A_ROW = 8


def contact_sheet(queries: list[str], matches: list[list[Match]]) -> Figure:
    """A row for each of the first queries."""
    rows, columns = min(len(queries), MOST_QUERIES), 1 + min(len(matches[0]), MOST_MATCHES)
    figure = Figure(figsize=(1.5 * columns, 1.6 * rows + 0.4), layout="constrained")
    figure.suptitle(f"{rows} of {len(queries):,} queries (left) and their nearest images", fontsize=9)
    for row, query, found in zip(figure.subplots(rows, columns, squeeze=False), queries, matches, strict=False):
        _show(row[0], query, "query")
        for axes, match in zip(row[1:], found, strict=False):
            _show(axes, match.path, f"{match.similarity:.3f}")
    return figure


def suspects_sheet(images: Array | ImageFiles, captions: list[str], title: str) -> Figure:
    rows = math.ceil(len(captions) / _SUSPECTS_IN_A_ROW)
    figure = Figure(figsize=(1.9 * _SUSPECTS_IN_A_ROW, 1.9 * rows + 0.4), layout="constrained")
    figure.suptitle(title, fontsize=9)
    for place, caption in enumerate(captions):
        axes = figure.add_subplot(rows, _SUSPECTS_IN_A_ROW, place + 1)
        if isinstance(images, ImageFiles):
            _show(axes, images.location(place), caption)
        else:
            axes.imshow(images[place])
            _caption(axes, caption)
    return figure


def _show(axes: Axes, path: str, caption: str) -> None:
    try:
        image = decode(path, True, Rendering())
        image.thumbnail((200, 200))
        axes.imshow(image)
    except UserError:  # A saved gallery's images may have moved.
        axes.text(0.5, 0.5, "not found", ha="center", fontsize=7)
    _caption(axes, f"{caption}\n{Path(path).name[-26:]}")


def _caption(axes: Axes, text: str) -> None:
    axes.set_title(text.encode(errors="replace").decode(), fontsize=6, parse_math=False)
    axes.set_axis_off()
