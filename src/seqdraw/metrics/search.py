"""Nearest-neighbour scores in blocks, so that memory does not grow with the product of two sets."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

_GROUP = 64


def score_blocks(queries: Tensor, keys: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Rows of q.k - |k|^2 / 2, which is larger for a nearer key. Each block overwrites the one before."""
    entries = 2**23 if queries.device.type == "cpu" else 2**27
    rows = min(len(queries), max(256, entries // len(keys)))
    # The offset rides along as one more dimension, which saves a pass over each block.
    keys = torch.cat([keys, -keys.square().sum(1, keepdim=True) / 2], dim=1)
    queries = F.pad(queries, (0, 1), value=1.0)
    buffer = queries.new_empty(rows, len(keys))
    for start in range(0, len(queries), rows):
        block = queries[start : start + rows]
        yield slice(start, start + len(block)), torch.mm(block, keys.T, out=buffer[: len(block)])


def nearest(queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """The best score and its key for each query."""
    best, index = queries.new_empty(len(queries)), queries.new_empty(len(queries), dtype=torch.long)
    # Repeats of the last key fill the groups; the first of equal scores wins.
    padded = torch.cat([keys, keys[-1:].expand(-len(keys) % _GROUP, -1)])
    for rows, scores in score_blocks(queries, padded):
        # A maximum vectorises on a CPU and an argmax does not, so find the group first.
        groups = scores.view(len(scores), -1, _GROUP)
        group = groups.amax(2).argmax(1)
        best[rows], within = groups[torch.arange(len(scores), device=scores.device), group].max(1)
        index[rows] = group * _GROUP + within
    return best, index.clamp_max_(len(keys) - 1)


def best_scores(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`scores.topk(count)` of each row."""
    groups = scores.shape[1] // _GROUP
    if groups < 4 * count:
        return scores.topk(count, dim=1)
    # The best lie in the groups with the highest maxima, or in the columns past the last group.
    best_groups = scores[:, : groups * _GROUP].unflatten(1, (groups, _GROUP)).amax(2).topk(count, dim=1).indices
    columns = torch.arange(scores.shape[1], device=scores.device)
    grouped = (best_groups[:, :, None] * _GROUP + columns[:_GROUP]).flatten(1)
    candidates = torch.cat([grouped, columns[groups * _GROUP :].expand(len(scores), -1)], dim=1)
    values, places = scores.gather(1, candidates).topk(count, dim=1)
    return values, candidates.gather(1, places)
