"""Spreads a kernel's rows over as many threads as torch is set to use.

Numba's own pool would reset torch's thread count, and is not safe across the forks of a data loader.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import torch

# Waking a thread costs about as much as this many nanoseconds of work.
_WORK_PER_THREAD = 250_000


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One per process: a fork inherits the object but not its threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="seqdraw-kernel")


def for_row_ranges(kernel: Callable[[int, int], None], rows: int, nanoseconds_per_row: int) -> None:
    """Call `kernel(start, stop)`, which releases the GIL, on ranges that cover the rows."""
    threads = max(1, min(torch.get_num_threads(), rows, rows * nanoseconds_per_row // _WORK_PER_THREAD))
    own, *others = pairwise(rows * part // threads for part in range(threads + 1))
    pending = [_pool(os.getpid()).submit(kernel, *bounds) for bounds in others]
    kernel(*own)
    for future in pending:
        future.result()
