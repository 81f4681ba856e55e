"""The ASR sampler: negatives come from a histogram over distances, which a policy reshapes."""

import copy
import math
from collections.abc import Mapping
from statistics import fmean
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from seqdraw.errors import UserError, check_choice, check_count, check_number
from seqdraw.samplers.asr.histogram import BINS, INITIAL, KINDS, adjusted, bin_of, normalised
from seqdraw.samplers.asr.learners import LEARNERS, PPO_VARIANTS
from seqdraw.samplers.asr.state import FULL_STATE_SIZE, full_state, take_reading
from seqdraw.samplers.base import Draw, TripletSampler, Validation, ignores_positives, unit_length

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The running deviation of the score's changes looks back about this many updates.
_DEVIATION_MEMORY = 20


class ASRSampler(TripletSampler):
    """Draws a negative in proportion to h[bin(d_an)]. Call `update` every `interval` steps to steer h.

    `state_dict` holds the histogram, the policy, its optimiser and `history`, a record per update.

    Args:
        learner: "ppo", "reinforce", or a control: "frozen" keeps h and "random" draws factors uniformly.
        init: The first h: "normal_low", "normal_high", "uniform_low", "uniform_high", "distance", "random".
        interval: Training steps between updates.
        learning_rate: Of the policy.
        reward: The change in the score over its running deviation ("normalized"), or its "sign", as in PADS.
        state: "full" is PADS's; "score" is the paper's, the score alone.
        recall_weight, nmi_weight, f1_weight: The score is this weighted mean of Recall@1, NMI and F1.
        same_class_negatives: Draws the negative from the whole batch, even the anchor itself, as PADS does.
        seed: Of the policy's weights and actions.
        ppo: "lagged" is the paper's: the newest transition, against an old copy of the policy. "replay" learns
            from the last five transitions.
        anchor_as_positive: The anchor may be its own positive, as in PADS.
        histogram: "ours" has 30 bins. "pads" has 29, with the first shapes as PADS's code computes them.
    """

    capturable = True
    needs_validation = True
    on_unit_sphere = True

    @torch.inference_mode(False)  # The policy learns even if it is built, loaded or updated during an evaluation.
    def __init__(
        self,
        learner: str = "ppo",
        init: str = "normal_low",
        interval: int = 30,
        learning_rate: float = 1e-3,
        reward: str = "normalized",
        state: str = "full",
        recall_weight: float = 1.0,
        nmi_weight: float = 1.0,
        f1_weight: float = 0.0,
        same_class_negatives: bool = False,
        seed: int = 0,
        ppo: str = "lagged",
        anchor_as_positive: bool = False,
        histogram: str = "ours",
    ) -> None:
        super().__init__()
        check_choice("learner", learner, LEARNERS)
        check_choice("ppo", ppo, PPO_VARIANTS)
        check_choice("init", init, INITIAL)
        check_choice("histogram", histogram, KINDS)
        check_count("interval", interval)
        check_number("learning_rate", learning_rate, above=True)
        check_choice("reward", reward, ("normalized", "sign"))
        check_choice("state", state, ("full", "score"))
        for name, weight in (("recall", recall_weight), ("nmi", nmi_weight), ("f1", f1_weight)):
            check_number(f"{name}_weight", weight)
        if not (total := recall_weight + nmi_weight + f1_weight):
            raise UserError("recall_weight, nmi_weight and f1_weight are all 0. Make one positive.")
        self.interval, self.reward, self.state = interval, reward, state
        self.same_class_negatives, self.anchor_as_positive = same_class_negatives, anchor_as_positive
        self.score_weights = {"recall@1": recall_weight / total, "nmi": nmi_weight / total, "f1": f1_weight / total}
        self._floor = KINDS[histogram].floor
        self.log_histogram = normalised(KINDS[histogram].initial[init](), self._floor)
        self.bins = len(self.log_histogram)
        state_size = FULL_STATE_SIZE - BINS + self.bins if state == "full" else 1
        build_learner = PPO_VARIANTS[ppo] if learner == "ppo" else LEARNERS[learner]
        self.learner = build_learner(state_size, learning_rate, seed, self.bins)
        self.history: list[dict[str, Any]] = []
        self._first_log_histogram = self.log_histogram.clone()
        # Since the last update: the negatives in each bin; the anchors' summed total variation, and their number.
        self._drawn, self._moved = torch.zeros(self.bins), torch.zeros(2)

    def _follow(self, device: torch.device) -> None:
        """Move to the batch's device. From then on these tensors change only in place: a CUDA graph holds them."""
        if self._drawn.device != device or self.log_histogram.device != device:
            with torch.inference_mode(False):
                self.log_histogram, self._first_log_histogram, self._drawn, self._moved = (
                    held.to(device)
                    for held in (self.log_histogram, self._first_log_histogram, self._drawn, self._moved)
                )

    @ignores_positives
    def log_weights(self, distances: Tensor, positive_distances: Tensor, candidates: Tensor, dimensions: int) -> Tensor:
        self._follow(distances.device)
        return self.log_histogram.take(bin_of(distances, self.bins))

    def _tally(self, drawn: Draw, points: Tensor, pool: Tensor, distances: Tensor, candidates: Tensor) -> None:
        self._follow(distances.device)
        self._drawn.index_add_(0, bin_of((points - pool[drawn.negatives]).norm(dim=1), self.bins), drawn.valid.float())
        self._tally_moved(bin_of(distances, self.bins), candidates, drawn.valid)

    def _tally_odds(self, chances: Tensor, distances: Tensor, candidates: Tensor) -> None:
        self._follow(distances.device)
        bins, by_negative = bin_of(distances, self.bins), chances.sum(1)
        self._drawn.add_(by_negative.new_zeros(len(bins), self.bins).scatter_add_(1, bins, by_negative).sum(0))
        self._tally_moved(bins, candidates, by_negative.sum(1) > 0)

    def _tally_moved(self, bins: Tensor, candidates: Tensor, valid: Tensor) -> None:
        now, at_first = (
            log_histogram.take(bins).where(candidates, -math.inf).softmax(1)
            for log_histogram in (self.log_histogram, self._first_log_histogram)
        )
        variations = (now - at_first).abs().sum(1).where(valid, 0.0) / 2
        self._moved.add_(torch.stack([variations, valid.float()]).sum(1))

    def after_step(self, steps_done: int, total_steps: int, validation: Validation) -> dict[str, Any] | None:
        if steps_done % self.interval:
            return None
        record = self.update(*validation(), progress=steps_done / total_steps)
        return {f"asr/{name}": value for name, value in record.items() if name != "reading"}

    def count_validations(self, steps: int) -> int:
        return steps // self.interval

    def figures(self) -> dict[str, "Figure"]:
        if not self.history:
            return {}
        from seqdraw.samplers.asr import pictures  # matplotlib is slow to import.

        return {"sampling": pictures.sampling(self.history), "reward": pictures.reward(self.history)}

    def summary(self) -> dict[str, float]:
        """`draws_moved`: the mean of `moved` over the last quarter of the updates, in percent."""
        last_quarter = self.history[3 * len(self.history) // 4 :]
        moved = [record["moved"] for record in last_quarter if "moved" in record]
        return {"draws_moved": 100 * fmean(moved)} if moved else {}

    def update(self, embeddings: Tensor, labels: Tensor, progress: float = 0.0) -> dict[str, Any]:
        """Score held-out embeddings, reward the last action and take the next. Never pass test images.

        `progress` is the share of training done. Returns the record that it adds to `history`.
        """
        return self.observe(take_reading(unit_length(embeddings.detach()), labels), progress)

    @torch.inference_mode(False)
    def observe(self, reading: Mapping[str, float], progress: float = 0.0) -> dict[str, Any]:
        """`update` from a ready-made reading, with the keys that `take_reading` gives."""
        log_histogram = self.log_histogram.cpu()
        score = sum(weight * reading[name] for name, weight in self.score_weights.items() if weight)
        record: dict[str, Any] = {"progress": float(progress), "score": float(score), "reward": 0.0}
        record["reading"] = {name: float(value) for name, value in reading.items()}
        if self.state == "full":
            state = full_state([past["reading"] for past in (*self.history, record)], log_histogram, progress)
        else:
            state = torch.tensor([record["score"]])
        with torch.enable_grad(), torch.autocast("cpu", enabled=False):
            if self.history:
                record["reward"] = self._reward([past["score"] for past in (*self.history, record)])
                record |= self.learner.learn(record["reward"], state)
            actions, record["entropy"] = self.learner.act(state)
        log_histogram = adjusted(log_histogram, actions, self._floor)
        record |= {"histogram": log_histogram.exp().tolist(), "drawn": self._drawn.tolist()}
        variation, anchors = self._moved.tolist()
        record["moved"] = variation / max(anchors, 1)
        self.log_histogram.copy_(log_histogram)
        self._drawn.zero_()
        self._moved.zero_()
        self.history.append(record)
        return record

    def _reward(self, scores: list[float]) -> float:
        changes = torch.tensor(scores[-_DEVIATION_MEMORY - 1 :], dtype=torch.float64).diff()
        change = float(changes[-1])
        if self.reward == "sign" or change == 0:
            return math.copysign(change != 0, change)
        # About zero, not about the mean: a steady rise would otherwise divide by almost nothing.
        return change / float(changes.square().mean().sqrt())

    def get_extra_state(self) -> dict[str, Any]:
        own = {"log_histogram": self.log_histogram.cpu(), "drawn": self._drawn.cpu(), "history": self.history}
        own |= {"first_log_histogram": self._first_log_histogram.cpu(), "moved": self._moved.cpu()}
        return copy.deepcopy(own | {"learner": self.learner.state_dict()})

    @torch.inference_mode(False)
    def set_extra_state(self, state: dict[str, Any]) -> None:
        state = self.get_extra_state() | copy.deepcopy(state)  # What a state leaves out keeps its value.
        self.history = state["history"]
        self.log_histogram.copy_(state["log_histogram"])
        self._drawn.copy_(state["drawn"])
        self._first_log_histogram.copy_(state["first_log_histogram"])
        self._moved.copy_(state["moved"])
        self.learner.load_state_dict(state["learner"])
