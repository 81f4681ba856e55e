"""Co-teaching (Han et al., 2018, Algorithm 1)."""

import torch.nn.functional as F
from torch import Tensor

from seqdraw.algorithms.base import Algorithm, Learner, Samples, Terms, Training
from seqdraw.errors import UserError, check_number


class CoTeaching(Algorithm):
    """Two networks, each of which trains on the samples that the other finds easiest.

    Samples are ranked by cross-entropy, as in the paper, and then trained on with the run's loss.

    Args:
        forget_rate: The share of each batch to drop. None is the share of the labels that the run's noise changed.
        ramp: The share of the epochs over which the dropped share rises from 0.
    """

    def __init__(self, forget_rate: float | None = None, ramp: float = 0.05) -> None:
        super().__init__()
        if forget_rate is not None:
            check_number("forget_rate", forget_rate, 0, 1)
        check_number("ramp", ramp, 0, 1)
        self.forget_rate, self.ramp = forget_rate, ramp

    def setup(self, training: Training) -> None:
        if self.forget_rate is None and not training.has_noise_model:
            raise UserError(
                "Co-teaching needs the share of wrong labels, or it drops nothing. Give your estimate as "
                "algorithm.forget_rate=0.2, or choose a noise model."
            )
        self.peer = training.new_learner()
        self._ramp_epochs = max(round(self.ramp * training.epochs), 2)
        wrong_share = float((training.split.labels != training.true_labels).mean())
        self._most_dropped = wrong_share if self.forget_rate is None else self.forget_rate

    def forward(self, learner: Learner, samples: Samples, epoch: int) -> Terms:
        dropped = self._most_dropped * min((epoch - 1) / (self._ramp_epochs - 1), 1)
        count = max(int((1 - dropped) * len(samples.index)), 1)
        logits, peer_logits = learner.logits(samples.images), self.peer.logits(samples.images)
        chosen, peer_chosen = (_smallest_losses(one, samples.labels, count) for one in (logits, peer_logits))
        own = learner.loss(logits[peer_chosen], samples.take(peer_chosen))
        peer = self.peer.loss(peer_logits[chosen], samples.take(chosen))
        return own | {"loss": own["loss"] + peer["loss"], "peer_loss": peer["loss"]}


def _smallest_losses(logits: Tensor, labels: Tensor, count: int) -> Tensor:
    return F.cross_entropy(logits.detach(), labels, reduction="none").argsort(stable=True)[:count]
