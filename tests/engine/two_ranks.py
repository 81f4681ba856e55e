"""Run under torchrun by `test_distributed.py`, and imported by it for the one-process answer."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from seqdraw.data.loaders import Loader, Pipeline
from seqdraw.data.readers import read_demo
from seqdraw.engine import ranks
from seqdraw.losses import ExactWSWRLoss
from seqdraw.tasks.classification import Classification
from seqdraw.tasks.runtime import Runtime


def gradients_and_accuracy(runtime):
    """Batches of 7, 7 and 3 images, so that shares are uneven and one is a single image; 333 test images."""
    torch.manual_seed(0)
    data, pipeline = read_demo(Path(), Path()), Pipeline(32, [0.5] * 3, [0.25] * 3)
    model = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.ReLU(), nn.Flatten(), nn.Linear(64, 100))
    train, test = (
        Loader(data.train.take(np.arange(17) * 100), pipeline),
        Loader(data.test.take(np.arange(333)), pipeline),
    )
    task = Classification(model, ExactWSWRLoss(), train, {"": test}, 7, [1, 30, 100], 0, runtime)
    gradients = []
    for batch in task.batches(1, 0):
        model.zero_grad()
        task.loss(batch).backward()
        gradients.append([parameter.grad.clone() for parameter in model.parameters()])
    return gradients, task.evaluate()


if __name__ == "__main__":
    ranks.join(torch.device("cpu"))
    rank, _, world_size = ranks.place()
    outcome = gradients_and_accuracy(Runtime(torch.device("cpu"), rank=rank, world_size=world_size))
    torch.save(outcome, f"{sys.argv[1]}/{rank}.pt")
