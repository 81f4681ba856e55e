"""Sharpness-aware minimisation (Foret et al., 2021, Algorithm 1)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.func import functional_call

from seqdraw.algorithms.base import Algorithm, Learner, Samples, Terms, Training
from seqdraw.errors import check_number


class SAM(Algorithm):
    """Steps along the gradient at w + e, where e has length `rho` and points the way in which the loss rises."""

    def __init__(self, rho: float = 0.1) -> None:
        super().__init__()
        check_number("rho", rho)
        self.rho = rho

    def setup(self, training: Training) -> None:
        self._scale = training.scale
        self._unmoved_losses: list[Tensor] = []  # of the passes that have yet to run at the moved weights

    def before_passes(self, learner: Learner, passes: Sequence[tuple[Samples, Tensor | float]]) -> None:
        """Finds e from the gradient of the whole batch."""
        weights = _trained_weights(learner)
        # The second round works on copies, so batch norm's statistics and a loss's state count the first one only.
        self._state = {name: buffer.clone() for name, buffer in learner.named_buffers()}
        device = passes[0][0].images.device
        gradients: Sequence[Tensor] = ()
        # Both rounds draw the same random numbers.
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            for samples, share in passes:
                loss = learner(samples)["loss"]
                own = torch.autograd.grad(self._scale(share * loss), [*weights.values()], materialize_grads=True)
                gradients = torch._foreach_add(list(gradients), list(own)) if gradients else own
                self._unmoved_losses.append(loss.detach())
        length = torch.nn.utils.get_total_norm(gradients)
        # A gradient of 0 has no direction. Nor has one that overflowed in fp16, whose step the scaler then skips.
        self._ascents = [(self.rho * gradient / length).nan_to_num(0) for gradient in gradients]

    def forward(self, learner: Learner, samples: Samples, epoch: int) -> Terms:
        if not self._unmoved_losses:  # The batch is one pass.
            self.before_passes(learner, [(samples, 1.0)])
        pairs = zip(_trained_weights(learner).items(), self._ascents, strict=True)
        moved = {name: weight + ascent for (name, weight), ascent in pairs}
        return functional_call(learner, moved | self._state, (samples,)) | {"unmoved_loss": self._unmoved_losses.pop(0)}


def _trained_weights(learner: Learner) -> dict[str, Tensor]:
    return {name: weight for name, weight in learner.named_parameters() if weight.requires_grad}
