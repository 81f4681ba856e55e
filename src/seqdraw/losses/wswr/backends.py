"""Chooses between a compiled kernel and the portable PyTorch version of the same function."""

import importlib
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from seqdraw.errors import UserError

Implementation = Callable[..., tuple[Tensor, ...]]
_KERNEL_FOR_DEVICE = {"cpu": "numba", "cuda": "triton"}
_DEVICE_FOR_KERNEL = {kernel: device for device, kernel in _KERNEL_FOR_DEVICE.items()}


@dataclass
class Backends:
    """`kernels` maps a backend to its module, which is imported on first use.

    Each module has a function named like `portable`.
    `probe(device, k, classes, *settings)` makes arguments to compare them on.
    """

    portable: Implementation
    kernels: Mapping[str, str]
    probe: Callable[..., tuple[Any, ...]]
    _chosen: dict[tuple[Any, ...], Implementation] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return ("auto", *self.kernels, "torch")

    def get(self, backend: str, logits: Tensor, k: int, *settings: Any) -> Implementation:
        device = logits.device
        if backend == "auto":
            # Triton builds a kernel for each size, so the run's own is checked. Numba's one build serves all.
            build: tuple[Any, ...] = (device, k, 4 * k + 21)
            if device.type != "cpu":
                build = (device, k, logits.shape[1], *settings)
            if build not in self._chosen:
                self._chosen[build] = self._checked_kernel(*build)
            return self._chosen[build]
        if backend == "torch":
            return self.portable
        if _DEVICE_FOR_KERNEL[backend] != device.type:
            raise UserError(f"backend='{backend}' does not run on {device.type}. Use backend='auto'.")
        return self._load(backend)

    def _load(self, backend: str) -> Implementation:
        return getattr(importlib.import_module(self.kernels[backend]), self.portable.__name__)

    def _checked_kernel(self, device: torch.device, k: int, classes: int, *settings: Any) -> Implementation:
        backend = _KERNEL_FOR_DEVICE.get(device.type, "torch")
        if backend not in self.kernels:
            return self.portable
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise UserError(
                f"The {backend} kernel is checked on first use, which a CUDA graph cannot record. "
                "Call the loss once, on logits of this shape, before the capture."
            )
        try:
            kernel = self._load(backend)
            arguments = self.probe(device, k, classes, *settings)
            for got, expected in zip(kernel(*arguments), self.portable(*arguments), strict=True):
                if not torch.allclose(got, expected, rtol=1e-4, atol=1e-4):
                    raise ArithmeticError("its result differs from the portable version's")
        except Exception as error:  # A compiler or a driver can fail in any way.
            warnings.warn(
                f"The {backend} kernel is unusable here ({type(error).__name__}: {error}). "
                "Using the slower PyTorch version; backend='torch' selects it without this warning.",
                RuntimeWarning,
                stacklevel=2,
            )
            return self.portable
        return kernel


def probe_batch(device: torch.device, classes: int) -> tuple[Tensor, Tensor]:
    """Fixed logits, flat to peaked, and targets. It draws nothing, so no random stream moves."""
    angles = torch.arange(classes, dtype=torch.float32) ** 2
    logits = torch.tensor([[0.1], [3.0], [30.0]]) * angles.sin()
    return logits.to(device), torch.arange(3, device=device) % classes
