"""Random streams as pure functions of a seed and a place in the run.

Nothing random carries state from step to step, so a resumed run, another loader-worker count and another
loss all see the same numbers.
"""

import hashlib

import numpy as np


def derive_seed(seed: int, *place: str | int) -> int:
    key = "/".join(str(part) for part in (seed, *place))
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest(), "little") >> 1


def stream(seed: int, *place: str | int) -> np.random.RandomState:
    """NumPy never changes RandomState's numbers, so subsets and noisy labels outlive an upgrade."""
    return np.random.RandomState(list(divmod(derive_seed(seed, *place), 2**32)))
