"""A loss that makes a job last until its signal, without using the CPU."""

import os
import time

from seqdraw.losses import WSWRLoss


class DawdlingLoss(WSWRLoss):
    def forward(self, logits, target):
        if "SLURM_JOB_ID" in os.environ and not int(os.environ.get("SLURM_RESTART_COUNT", 0)):
            time.sleep(1)
        return super().forward(logits, target)
