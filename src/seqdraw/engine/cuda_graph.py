"""Wraps a trainer's step, so that a GPU replays it as one CUDA graph. A run without a graph uses none of this."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.optim import Optimizer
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
        failures = []
        try:
            with (
                _without_collection(),
                torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"),
            ):
                try:
                    step()
                except Exception as error:
                    failures.append(error)
        except Exception as error:
            failures.append(error)
        if failures:
            # Ending a spoilt capture fails too, and says only that there was "a previous error".
            raise failures[0]

    def replay(self) -> None:
        """It reads the default generator's seed afresh, so a step draws what an eager one would."""
        self._graph.replay()


@contextmanager
def _without_collection() -> Iterator[None]:
    """Freeing an earlier run's graph during a capture would spoil it."""
    gc.collect()
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class GraphedStep:
    """Copies each batch into the same tensors, and replays `update` on those.

    A batch of another form, such as an epoch's short last one, goes to `update` as it is.
    """

    def __init__(self, update: Callable[[Any], None], optimizer: Optimizer, graph: Graph) -> None:
        self._update, self._optimizer, self._graph = update, optimizer, graph
        device = optimizer.param_groups[0]["params"][0].device
        dtype = torch.float64 if device.type == "cpu" else torch.float32
        # A fused optimiser can read its rate from a tensor, which a graph can follow.
        self._rates = [torch.zeros((), dtype=dtype, device=device) for _ in optimizer.param_groups]
        self._buffers: Any = None
        self._captured_options: Any = None
        self._warm_steps, self._is_given_up = 0, False
        self.replays = 0

    def __call__(self, batch: Any) -> None:
        if self._buffers is None or (not self.replays and _size(batch) > _size(self._buffers)):
            # A resumed run may begin with the short batch.
            self._buffers, self._warm_steps = tree_map_only(Tensor, torch.empty_like, batch), 0
        if self.replays and not self._is_given_up and self._options() != self._captured_options:
            log.warning("No CUDA graph: the schedule moves more than the rate.")
            self._is_given_up = True
        if self._is_given_up or _form(batch) != _form(self._buffers):
            self._update(batch)
            return
        self._fill_buffers(batch)
        if self._warm_steps < WARM_UP_STEPS:
            self._warm_steps += 1
            self._graph.warm_up(self._update_on_buffers)
            return
        if not self.replays:
            self._graph.capture(self._update_on_buffers)
            self._captured_options = self._options()
        self._graph.replay()
        self.replays += 1

    def _fill_buffers(self, batch: Any) -> None:
        for buffer, value in zip(tree_leaves(self._buffers), tree_leaves(batch), strict=True):
            if isinstance(buffer, Tensor):
                buffer.copy_(value)
        for rate, group in zip(self._rates, self._optimizer.param_groups, strict=True):
            rate.fill_(group["lr"])

    def _update_on_buffers(self) -> None:
        with self._rates_as_tensors():
            self._update(self._buffers)

    @contextmanager
    def _rates_as_tensors(self) -> Iterator[None]:
        """Only for the step itself: a schedule works on plain numbers, and an idly capturable Adam warns."""
        groups = self._optimizer.param_groups
        before: list[dict[str, Any]] = [
            {key: group[key] for key in ("lr", "capturable") if key in group} for group in groups
        ]
        for rate, group in zip(self._rates, groups, strict=True):
            group["lr"] = rate
            if "capturable" in group and rate.is_cuda:
                group["capturable"] = torch.cuda.is_current_stream_capturing()
        try:
            yield
        finally:
            for group, options in zip(groups, before, strict=True):
                group.update(options)

    def _options(self) -> list[dict[str, Any]]:
        """What a graph freezes, though a schedule may move it: momentum, for one."""
        groups = self._optimizer.param_groups
        return [{key: value for key, value in group.items() if key not in ("params", "lr")} for group in groups]


def _form(batch: Any) -> list[Any]:
    """What a graph takes for granted: the shapes of the tensors and the values of the rest."""
    return [leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in tree_leaves(batch)]


def _size(batch: Any) -> int:
    return sum(leaf.numel() for leaf in tree_leaves(batch) if isinstance(leaf, Tensor))
