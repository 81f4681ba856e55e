"""The sampled WSWR loss as a module."""

import torch
from torch import Tensor

from seqdraw.errors import UserError, check_choice
from seqdraw.losses import devices
from seqdraw.losses.topk import ClassWeights, TopKLoss, check_limit
from seqdraw.losses.wswr.exact.every_class.losses import class_losses
from seqdraw.losses.wswr.gradient import refuse_forward_mode, with_gradient
from seqdraw.losses.wswr.sampled.estimates import BACKENDS

MAX_M = 1_000_000
# Of batch x m x k. The CPU holds a random number for each draw, so this is 8 GB.
MAX_DRAWS = 2**31


class WSWRLoss(TopKLoss):
    """The paper's estimate of the WSWR loss, from m trajectories per sample (Feng et al., Section 4).

    Like dropout, it draws from torch's default generator on the device of the logits.

    Args:
        k: The number of draws.
        m: Trajectories per sample.
        reward: "learnable" (Eqs. 8 to 14) or "deterministic" (Eqs. 5 to 7).
        baseline: "paper" is Eq. 15, which depends on the action and so biases the gradient; the paper has
            none for the deterministic reward. "unbiased" uses the state before the action. Or "none".
        backend: "numba" (CPU), "triton" (CUDA), "torch" (anywhere) or "auto".
    """

    capturable = True

    def __init__(
        self,
        k: int = 5,
        m: int = 100,
        reward: str = "learnable",
        baseline: str = "paper",
        *,
        backend: str = "auto",
        reduction: str = "mean",
        ignore_index: int = -100,
        temperature: float = 1.0,
        q: float = 0.0,
        weight: ClassWeights = None,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            k,
            reduction=reduction,
            ignore_index=ignore_index,
            temperature=temperature,
            q=q,
            weight=weight,
            label_smoothing=label_smoothing,
        )
        check_limit("m", m, MAX_M)
        check_choice("reward", reward, ("learnable", "deterministic"))
        check_choice("baseline", baseline, ("paper", "unbiased", "none"))
        check_choice("backend", backend, BACKENDS.names)
        self.m = int(m)
        self.reward = reward
        self.baseline = baseline
        self.backend = backend

    def compile_kernels(self, batch: int, classes: int, device: torch.device) -> None:
        """Builds and checks the kernels that a step of this shape needs. No method of a subclass sees a batch."""
        logits = torch.zeros(batch, classes, device=device)
        WSWRLoss.per_sample(self, logits, torch.zeros(batch, dtype=torch.long, device=device))
        if self._adjustments.label_smoothing:
            class_losses(logits, self.k, self.backend)

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        if len(logits) * self.m * self.k > MAX_DRAWS:
            raise UserError(
                f"m={self.m} with k={self.k} and {len(logits)} samples is past the limit of {MAX_DRAWS:,} draws "
                "for one batch. Lower m, or use the exact loss, which draws nothing."
            )
        refuse_forward_mode()  # Before `vmap` can complain of the random numbers instead.
        learnable = self.reward == "learnable"
        settings = learnable, self.baseline, self.backend
        if devices.launch_bound(logits):
            return with_gradient(logits, torch.ops.seqdraw.device_wswr, target, self.k, self.m, *settings)
        shape = (len(logits), self.m, self.k - int(learnable))
        uniforms = torch.rand(shape, dtype=torch.float32, device=logits.device)
        return with_gradient(logits, torch.ops.seqdraw.sampled_wswr, target, uniforms, *settings)

    def per_class(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        """The paper's estimate for a target's two likeliest classes, which are those that mixup mixes.

        Every label needs trajectories of its own, so the other classes take the exact value that it estimates.
        """
        losses = class_losses(logits, self.k, self.backend)
        if self.k == 1:
            return losses
        likeliest = probabilities.topk(2, dim=1).indices
        estimates = self.per_sample(logits.repeat_interleave(2, 0), likeliest.flatten())
        return losses.scatter(1, likeliest, estimates.reshape(-1, 2))
