"""Forward plus backward of each loss on one thread, with logits 3 x normal."""

import contextlib
import io
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import torch
from pytopk import BalNoisedTopK
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks import lapsum
from benchmarks.measure import Row, Setup, bounded, compare, in_fresh_process, race
from seqdraw.losses import ExactWSWRLoss, NoisedTopKLoss, RelaxedTopKLoss, SmoothTopKSVMLoss, WSWRLoss

SHAPES = ((128, 100, 5), (128, 100, 50), (256, 1000, 5))
SORTERS = ("softsort", "neuralsort", "bitonic")


def case(loss: Any, batch: int, classes: int, device: torch.device, scale: float = 3.0) -> Callable[[], object]:
    torch.manual_seed(0)
    logits = (scale * torch.randn(batch, classes)).to(device).requires_grad_()
    target = torch.randint(classes, (batch,)).to(device)
    return partial(_gradient, loss, logits, target)


def dense_estimator(logits: Tensor, target: Tensor, k: int = 5, m: int = 100) -> Tensor:
    """The same estimator the usual way: a Gumbel top-k over (batch, m, classes), and autograd."""
    weights = logits.softmax(1)
    label, others = weights.gather(1, target[:, None])[:, :, None], weights.scatter(1, target[:, None], 0.0)
    with torch.no_grad():
        noise = torch.rand(len(logits), m, logits.shape[1], device=logits.device).log_().neg_().log_()
        actions = (others.log()[:, None] - noise).topk(k - 1).indices
    drawn = others.gather(1, actions.flatten(1)).view_as(actions)
    left = (others.sum(1)[:, None, None] - torch.nn.functional.pad(drawn.cumsum(2), (1, 0))).clamp_min(1e-12)
    miss = left / (left + label)
    alive = miss.cumprod(2)[..., :-1]
    rewards = (1 - miss) * torch.nn.functional.pad(alive, (1, 0), value=1.0)
    baseline = alive * (1 - miss[..., 1:] ** torch.arange(k - 1, 0, -1, device=logits.device))
    advantages = (rewards.flip(2).cumsum(2).flip(2)[..., 1:] - baseline).detach()
    policy = (advantages * (drawn / left[..., :-1]).log()).sum(2)
    return -(rewards.sum(2) + policy - policy.detach()).mean(1).log().mean()


def _difftopk(name: str, classes: int, k: int, device: torch.device) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        import difftopk
    if name == "svm":
        return difftopk.SmoothTopKLoss(classes, k, device=device)
    method, beta = name.replace("bitonic", "bitonic__non_sparse"), RelaxedTopKLoss(name).inverse_temperature
    return difftopk.TopKCrossEntropyLoss(method, beta, [1 / k] * k, classes, None, "logistic_phi", 0.5, device, "smce")


def against_peers(setup: Setup) -> Iterator[Row]:
    extension = lapsum.build(setup.data_dir) if setup.device.type == "cpu" else None
    if extension is None:
        print(f"LapSum is left out. It is timed on a CPU, if --data-dir has {lapsum.SOURCE}.")
    # difftopk's sorts hold (batch, classes, classes) tensors, so at 1,000 classes they race on a small batch.
    for shape, names in [*zip(SHAPES, [("svm", *SORTERS)] * 2 + [("svm",)], strict=True), ((4, 1000, 5), SORTERS)]:
        batch, classes, k = shape
        losses: dict[str, Any] = {"exact": ExactWSWRLoss(k), "ce": torch.nn.CrossEntropyLoss()}
        for name in names:
            losses[name] = SmoothTopKSVMLoss(k) if name == "svm" else RelaxedTopKLoss(name, k)
            losses[f"difftopk {name}"] = _difftopk(name, classes, k, setup.device)
        if shape in SHAPES:
            losses |= {"noised_topk": NoisedTopKLoss(k), "pytopk": BalNoisedTopK(k, epsilon=0.2, n_sample=5)}
        if shape in SHAPES and extension:
            losses["LapSum"] = lapsum.loss_of(extension, k)
        if k == 5 and shape in SHAPES:
            losses |= {"sampled": WSWRLoss(k), "dense": dense_estimator}
        cases = {name: case(loss, batch, classes, setup.device) for name, loss in losses.items()}
        # An untrained network's logits, which leave fewer classes light.
        cases["flat"] = case(losses["exact"], batch, classes, setup.device, scale=0.1)
        costs = race(cases, setup)
        if shape in SHAPES:
            fastest = min((f"difftopk {name}" for name in names), key=lambda name: costs[name].seconds)
            yield compare(f"exact {shape}", costs["exact"], fastest, costs[fastest], 16 if k == 5 else 6)
            yield compare(f"exact, flat logits {shape}", costs["flat"], fastest, costs[fastest])
            yield compare(f"exact {shape}", costs["exact"], "pytopk", costs["pytopk"])
            yield compare(f"noised_topk {shape}", costs["noised_topk"], "pytopk", costs["pytopk"])
            yield compare(f"exact {shape}", costs["exact"], "cross-entropy", costs["ce"])
        if "LapSum" in costs:
            yield compare(f"exact {shape}", costs["exact"], "LapSum", costs["LapSum"], 2)
            yield compare(f"exact, flat logits {shape}", costs["flat"], "LapSum", costs["LapSum"], 1)
        if "sampled" in costs:
            yield compare(f"sampled, m = 100 {shape}", costs["sampled"], "dense Gumbel top-k", costs["dense"], 10)
        for name in names:
            yield compare(f"{name} {shape}", costs[name], f"difftopk {name}", costs[f"difftopk {name}"], 2)


def growth(setup: Setup) -> Iterator[Row]:
    for batch, classes, k in SHAPES:
        sizes = {"few": classes, "many": 10 * classes}
        costs = race({name: case(ExactWSWRLoss(k), batch, n, setup.device) for name, n in sizes.items()}, setup)
        work = f"exact at 10 x the classes of {(batch, classes, k)}"
        yield bounded(f"{work}, time", costs["many"].seconds / costs["few"].seconds, "x", at_most=11)
        # Of tensors only: at these sizes the resident set moves by too few pages to measure.
        few, many = (tensor_bytes(case(ExactWSWRLoss(k), batch, n, setup.device)) for n in sizes.values())
        yield bounded(f"{work}, tensor memory", many / few, "x", at_most=11)

    yield from _smoothing(setup)

    axes = {"batch": (16, 128, 1024, 8192), "classes": (100, 1000, 10_000, 100_000), "k": (2, 5, 20, 50)}
    for axis, values in (axes | {"m": (1, 10, 100, 1000, 10_000)}).items():
        for value in values:
            at = {"batch": 128, "classes": 100, "k": 5, "m": 100, axis: value}
            losses = {"sampled": WSWRLoss(at["k"], at["m"]), "exact": ExactWSWRLoss(at["k"])}
            cases = {name: case(loss, at["batch"], at["classes"], setup.device) for name, loss in losses.items()}
            cases["cross-entropy"] = case(torch.nn.CrossEntropyLoss(), at["batch"], at["classes"], setup.device)
            for name, cost in race(cases, Setup(setup.device, None, setup.seconds / 4), rounds=3).items():
                yield {"curve": name, "axis": axis, "at": value} | cost._asdict()


def _smoothing(setup: Setup) -> Iterator[Row]:
    builders: dict[str, Any] = {"exact": ExactWSWRLoss, "sampled": WSWRLoss, "svm": SmoothTopKSVMLoss}
    builders |= {sorter: partial(RelaxedTopKLoss, sorter) for sorter in SORTERS}
    for (batch, classes, k), (name, build) in product(SHAPES, builders.items()):
        losses = {"hard": build(k), "smoothed": build(k, label_smoothing=0.1)}
        cases = {kind: case(loss, batch, classes, setup.device) for kind, loss in losses.items()}
        costs = race(cases, Setup(setup.device, None, setup.seconds / 4), rounds=3)
        ratio = costs["smoothed"].seconds / costs["hard"].seconds
        yield bounded(f"{name} {(batch, classes, k)}, smoothed over hard labels", ratio, "x")


def soft_targets(setup: Setup) -> Iterator[Row]:
    """At a language model's number of classes. Mixed targets have two classes each, as from mixup."""
    batch, classes = 128, 50_000
    torch.manual_seed(0)
    logits = (3 * torch.randn(batch, classes)).to(setup.device).requires_grad_()
    hard = torch.randint(classes, (batch,)).to(setup.device)
    one_hot = torch.nn.functional.one_hot(hard, classes).float()
    kinds = {"hard": (hard, 0.0), "smoothed": (hard, 0.1), "mixed": (torch.lerp(one_hot, one_hot.roll(1, 0), 0.3), 0.0)}
    for kind, (target, smoothing) in kinds.items():
        builders: dict[str, Any] = {"exact": ExactWSWRLoss, "sampled": WSWRLoss, "ce": torch.nn.CrossEntropyLoss}
        cases: dict[str, Callable[[], object]] = {
            name: partial(_gradient, build(label_smoothing=smoothing), logits, target)
            for name, build in builders.items()
        }
        costs = race(cases, setup, rounds=3)
        for name in ("exact", "sampled"):
            yield compare(f"{name} {(batch, classes, 5)}, {kind} targets", costs[name], "cross-entropy", costs["ce"])


def _gradient(loss: Any, logits: Tensor, target: Tensor) -> object:
    return torch.autograd.grad(loss(logits, target), logits)


class _Allocations(TorchDispatchMode):
    """Adds up the new tensors of every operation, which bounds their peak."""

    bytes = 0

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        def storages(tree: Any) -> dict[int, int]:
            found = (leaf.untyped_storage() for leaf in tree_leaves(tree) if isinstance(leaf, Tensor))
            return {storage.data_ptr(): storage.nbytes() for storage in found}

        result, old = operation(*arguments, **(keywords or {})), storages(arguments)
        self.bytes += sum(size for address, size in storages(result).items() if address not in old)
        return result


def tensor_bytes(run: Callable[[], object]) -> int:
    with _Allocations() as allocations:
        run()
    return allocations.bytes


def start_up(setup: Setup) -> Iterator[Row]:
    in_fresh_process(_first_calls, setup.device)  # Fills the machine's cache.
    yield bounded("loading both kernels at a later start", in_fresh_process(_first_calls, setup.device), "s", at_most=2)


def _first_calls(device: torch.device) -> float:
    cases = [case(loss, 8, 100, device) for loss in (torch.nn.CrossEntropyLoss(), ExactWSWRLoss(), WSWRLoss())]
    cases[0]()
    started = time.perf_counter()
    for first_call in cases[1:]:
        first_call()
    return time.perf_counter() - started
