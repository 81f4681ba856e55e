"""Reads the features that version 0.1 cached."""

from pathlib import Path

import numpy as np
import torch

from seqdraw.data.disk.cache import read_arrays
from seqdraw.data.disk.feature_store import FeatureStore


def add_cached_features(store: FeatureStore, folder: Path, key: str) -> None:
    """One file held a whole data set's features, in whichever precision came first. Only fp32 is taken."""
    stored = read_arrays(folder / f"v1-{key}.npz")
    if stored is None:
        return
    rows = np.concatenate([stored["train"], stored["test"]])
    sample = torch.from_numpy(rows[:64])
    if not any(torch.equal(sample.to(half).float(), sample) for half in (torch.bfloat16, torch.float16)):
        store.add(np.arange(len(rows)), rows)
