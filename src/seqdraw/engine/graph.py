"""Runs a step on fixed buffers, so that a GPU can replay it as one CUDA graph."""

import logging
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

log = logging.getLogger(__name__)
# Real steps before the capture. They choose cuDNN's kernels and create the optimiser's state.
WARM_UP_STEPS = 3


class Graph(Protocol):
    def warm_up(self, step: Callable[[], None]) -> None:
        """Take the step."""

    def capture(self, step: Callable[[], None]) -> None:
        """Record the step without taking it."""

    def replay(self) -> None: ...


class CudaGraph:
    def __init__(self, device: torch.device) -> None:
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)

    def warm_up(self, step: Callable[[], None]) -> None:
        # On the stream of the capture, because libraries set their workspaces up per stream.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            step()
        torch.cuda.current_stream().wait_stream(self._stream)

    def capture(self, step: Callable[[], None]) -> None:
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            step()

    def replay(self) -> None:
        """It reads the default generator's seed afresh, so a step draws what an eager one would."""
        self._graph.replay()


class FixedStep:
    """Copies each batch into the same tensors and calls `step` on those, or replays `graph` if there is one.

    A batch of another form, such as an epoch's short last one, goes to `step` as it is.
    """

    def __init__(self, step: Callable[[Any], None], frozen_options: Callable[[], Any], graph: Graph | None) -> None:
        self._step, self._frozen_options, self._graph = step, frozen_options, graph
        self._buffers: Any = None
        self._options: Any = None
        self._warm_steps = 0
        self.replays = 0

    def __call__(self, batch: Any) -> None:
        if self._buffers is None or (not self.replays and _size(batch) > _size(self._buffers)):
            # A resumed run may begin with the short batch.
            self._buffers, self._warm_steps = tree_map_only(Tensor, torch.empty_like, batch), 0
        if _form(batch) != _form(self._buffers):
            return self._step(batch)
        for buffer, value in zip(tree_leaves(self._buffers), tree_leaves(batch), strict=True):
            if isinstance(buffer, Tensor):
                buffer.copy_(value)
        if self._graph and self.replays and self._frozen_options() != self._options:
            log.info("No CUDA graph: the schedule moves more than the rate.")
            self._graph = None
        if self._graph is None:
            return self._on_buffers()
        if self._warm_steps < WARM_UP_STEPS:
            self._warm_steps += 1
            return self._graph.warm_up(self._on_buffers)
        if not self.replays:
            self._graph.capture(self._on_buffers)
            self._options = self._frozen_options()
        self._graph.replay()
        self.replays += 1

    def _on_buffers(self) -> None:
        self._step(self._buffers)


def _form(batch: Any) -> list[Any]:
    """What a graph takes for granted: the shapes of the tensors and the values of the rest."""
    return [leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in tree_leaves(batch)]


def _size(batch: Any) -> int:
    return sum(leaf.numel() for leaf in tree_leaves(batch) if isinstance(leaf, Tensor))
