"""What a loss needs to know about where and how it runs: the device, and PyTorch's tracers."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

Built = TypeVar("Built")


def launch_bound(tensor: Tensor) -> bool:
    """Whether time goes by the number of operations rather than by their arithmetic, as on a GPU.

    Apple's GPUs keep the CPU's formulas, because the others need fp64.
    """
    return tensor.device.type not in ("cpu", "mps")


def built_once(build: Callable[..., Built]) -> Callable[..., Built]:
    """Keeps constant tensors for good: a copy to a GPU stalls it, and a CUDA graph holds their addresses."""
    # Autograd could not use a tensor that was first built during an evaluation in inference mode.
    kept = cache(torch.inference_mode(False)(build))

    @wraps(build)
    def get(*arguments: Any) -> Built:
        return build(*arguments) if torch.compiler.is_compiling() else kept(*arguments)

    return get


@built_once
def constant(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=dtype).to(device)


def under_torch_func() -> bool:
    """Whether `torch.func.grad`, `vmap` or the like is tracing the call."""
    return not torch.compiler.is_compiling() and torch._C._are_functorch_transforms_active()


def in_forward_mode() -> bool:
    """Whether forward-mode differentiation is on. Unlike a tensor's tangent, this shows through `torch.func`."""
    return not torch.compiler.is_compiling() and forward_ad._current_level >= 0
