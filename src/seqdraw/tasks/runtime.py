"""Where a task runs: its device, its precision, and its place among the ranks."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from seqdraw.data.images import Array

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str = "fp32"
    compile: bool = False
    rank: int = 0
    world_size: int = 1
    workers: int = 0  # processes that decode images

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        if self.precision == "fp32":
            return nullcontext()
        return torch.autocast(self.device.type, PRECISIONS[self.precision])

    def place(self, model: nn.Module) -> nn.Module:
        model = model.to(self.device)
        for parameter in model.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.to(memory_format=torch.channels_last)
        if self.device.type == "cpu" and self.precision != "fp32":
            for layer in model.modules():
                if isinstance(layer, nn.Conv2d) and min(layer.stride) > 1 and _pads_to_keep_size(layer):
                    layer.register_forward_pre_hook(_widened_if_one_pixel)
        return model

    def for_training(self, module: nn.Module) -> Callable[..., Any]:
        """The module, compiled if asked for, and averaging its gradients over the ranks."""
        wrapped = self.compiled(module)
        if self.world_size > 1:
            wrapped = DistributedDataParallel(wrapped, device_ids=[self.device] if self.device.type == "cuda" else None)
        return wrapped

    def compiled(self, function: Callable[..., Any]) -> Any:
        return torch.compile(function, fullgraph=True, dynamic=False) if self.compile else function

    def uncompiled(self) -> AbstractContextManager[Any]:
        """For a shape that comes too seldom to repay a compilation of its own."""
        return torch.compiler.set_stance("force_eager") if self.compile else nullcontext()

    def share(self, items: Array) -> Array:
        """This rank's part. Every item goes to exactly one rank."""
        return np.array_split(items, self.world_size)[self.rank]

    def sum_over_ranks(self, value: Tensor) -> Tensor:
        if self.world_size > 1:
            value = value.clone()
            dist.all_reduce(value)
        return value

    def gather(self, rows: Tensor) -> Tensor:
        """Undoes `share`, on the CPU."""
        if self.world_size == 1:
            return rows
        parts: list[Any] = [None] * self.world_size
        dist.all_gather_object(parts, rows)
        return torch.cat(parts)

    def share_buffers(self, model: nn.Module) -> None:
        """Give every rank the batch-norm statistics that the checkpoint will hold."""
        if self.world_size > 1:
            for buffer in model.buffers():
                dist.broadcast(buffer, 0)


def _pads_to_keep_size(layer: nn.Conv2d) -> bool:
    same = tuple((size - 1) * gap / 2 for size, gap in zip(layer.kernel_size, layer.dilation, strict=True))
    return layer.padding == same and layer.padding_mode == "zeros"


def _widened_if_one_pixel(layer: nn.Module, arguments: tuple[Tensor]) -> tuple[Tensor]:
    """In half precision, oneDNN reads past a strided convolution's input of one pixel, and spoils the gradient.

    A row and a column of zeros lie where the padding would be, so the output is the same.
    """
    (maps,) = arguments
    return (F.pad(maps, (0, 1, 0, 1)) if maps.shape[-2:] == (1, 1) else maps,)
