"""Run under torchrun by `test_distributed.py`, and imported by it for the one-process answer."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from seqdraw.data.readers import read_demo
from seqdraw.data.splits import Splits
from seqdraw.engine import distributed
from seqdraw.losses import ExactWSWRLoss
from seqdraw.tasks.classification import Classification
from seqdraw.tasks.runtime import Runtime

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.running import planned


def gradients_and_accuracy(runtime):
    """Batches of 7, 7 and 3 images, so that shares are uneven and one is a single image; 333 test images.

    The gradients of each batch come twice: from one pass, and then accumulated over two.
    """
    (config,), data = planned("dataset=demo", "loss.k=30", "trainer.batch_size=7"), read_demo(Path(), Path())
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.ReLU(), nn.Flatten(), nn.Linear(64, 100))
    splits = Splits(data.train.take(np.arange(17) * 100), None, data.test.take(np.arange(333)), 100)
    task = Classification(config)
    task.ks = [1, 30, 100]
    task.setup(splits, model, ExactWSWRLoss(), runtime)
    gradients = []
    for batch in task.batches(1, 0):
        model.zero_grad()
        task.loss(batch).backward()
        gradients.append([parameter.grad.clone() for parameter in model.parameters()])
    config.trainer.grad_accum_steps = 2
    for batch in task.batches(1, 0):
        model.zero_grad()
        for part, share in task.passes(batch):
            (share * task.loss(part)).backward()
        gradients.append([parameter.grad.clone() for parameter in model.parameters()])
    return gradients, {name: score for name, score in task.evaluate().items() if "top" in name}


if __name__ == "__main__":
    distributed.join(torch.device("cpu"))
    rank, _, world_size = distributed.place()
    outcome = gradients_and_accuracy(Runtime(torch.device("cpu"), rank=rank, world_size=world_size))
    torch.save(outcome, f"{sys.argv[1]}/{rank}.pt")
