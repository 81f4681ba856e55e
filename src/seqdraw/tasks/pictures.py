"""The picture of a retrieval run."""

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from torch import Tensor

from seqdraw.data.images import Array
from seqdraw.data.loaders import Loader

_QUERIES, _NEIGHBOURS = 8, 6
_RIGHT, _WRONG = "#0072b2", "#e69f00"


def neighbours(test: Loader, embeddings: Tensor, marks: tuple[Array, Array] | None) -> Figure:
    """Evenly spaced test queries, not chosen for their results, each with its nearest others.

    `marks` says which images are queries and which are in the gallery, unless each is both.
    """
    is_query, in_gallery = marks or (np.ones(len(embeddings), bool),) * 2
    queries = np.flatnonzero(is_query)[np.unique(np.linspace(0, is_query.sum() - 1, _QUERIES).astype(int))]
    distances = torch.cdist(embeddings[queries], embeddings).cpu()
    distances[range(len(queries)), queries] = torch.inf
    distances[:, ~in_gallery] = torch.inf
    nearest = distances.topk(min(_NEIGHBOURS, int(in_gallery.sum()) - 1), largest=False).indices.numpy()
    grid = np.column_stack([queries, nearest])
    ((images, _),) = test.batches([grid.ravel()])
    pixels = (images.cpu().permute(0, 2, 3, 1).numpy() * test.pipeline.std + test.pipeline.mean).clip(0, 1)

    rows, columns = grid.shape
    figure = Figure(figsize=(1.1 * columns, 1.1 * rows + 0.4), layout="constrained")
    axes = figure.subplots()
    for (row, column), index in np.ndenumerate(grid):
        left = column + 0.25 * (column > 0)
        axes.imshow(pixels[row * columns + column], extent=(left, left + 0.9, row + 0.9, row))
        if column:
            colour = _RIGHT if test.split.labels[index] == test.split.labels[queries[row]] else _WRONG
            axes.add_patch(Rectangle((left, row), 0.9, 0.9, fill=False, edgecolor=colour, linewidth=3))
    axes.set(xlim=(-0.1, columns + 0.25), ylim=(rows, -0.1))
    axes.set_title("Test queries and their nearest neighbours (blue: same class)", fontsize=10)
    axes.set_axis_off()
    return figure
