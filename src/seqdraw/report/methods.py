"""Names what a run compares: its loss and sampler, with every setting that is not the published one."""

import json
from typing import Any

from seqdraw.report.runs import Run

DEFAULT_M = 100
DEFAULT_INIT = "normal_low"
_SORTER = {"p_k": None, "inverse_temperature": None}
_ASR = {"init": DEFAULT_INIT, "learning_rate": 1e-3, "reward": "normalized", "state": "full"}
_ASR |= {"recall_weight": 1, "nmi_weight": 1, "f1_weight": 0, "same_class_negatives": False}
# Only a run with these settings stands beside a paper's figure. A test holds them equal to `configs/`.
PUBLISHED: dict[str, dict[str, Any]] = {
    "wswr": {"m": DEFAULT_M, "reward": "learnable", "baseline": "paper"},
    "wswr_exact": {"p_k": None},
    "wswr_mixed": {"p_k": [0.9, 0, 0, 0, 0.1]},
    "svm": {"tau": 1, "alpha": 1},
    **{name: _SORTER | {"sorter": name} for name in ("bitonic", "neuralsort", "softsort")},
    "contrastive": {"gamma": 1, "reduction": "sum"},
    "triplet": {"gamma": 0.2, "reduction": "sum"},
    "margin": {"gamma": 0.2, "beta": 0.6, "learning_rate": 5e-4, "reduction": "mean"},
    "semihard": {"margin": 0.2},
    "distance": {"floor": 0.5, "cutoff": 1.4},
    **{f"asr_{learner}": _ASR | {"learner": learner} for learner in ("ppo", "reinforce", "frozen", "random")},
}
# These choose a table or a size, not a method.
_NOT_METHOD = ("loss.name", "loss.k", "sampler.name", "sampler.interval")
ASR = "asr_ppo + triplet"


def method_of(run: Run) -> str:
    """Such as `wswr`, `wswr (m=10)` or `asr_ppo + triplet (init=random)`."""
    groups = [group for group in ("sampler", "loss") if f"{group}.name" in run.settings]
    changes = [change for group in groups for change in _changes(run, group)]
    name = " + ".join(str(run.settings[f"{group}.name"]) for group in groups)
    return f"{name} ({', '.join(changes)})" if changes else name


def _changes(run: Run, group: str) -> list[str]:
    published = PUBLISHED.get(str(run.settings[f"{group}.name"]), {})
    if (run.settings["dataset.name"], run.settings[f"{group}.name"]) == ("imagenet", "svm"):
        published = published | {"tau": 0.1}
    changes = []
    for key, value in run.settings.items():
        owner, _, name = key.partition(".")
        is_ours = name == "_target_" and str(value).startswith("seqdraw.")
        if owner == group and key not in _NOT_METHOD and not is_ours and (name, value) not in published.items():
            changes.append(spelled(name, value))
    return changes


def spelled(key: str, value: Any) -> str:
    return f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"


def wswr_with(m: int) -> str:
    return "wswr" if m == DEFAULT_M else f"wswr (m={m})"


def asr_from(init: str) -> str:
    return ASR if init == DEFAULT_INIT else f"{ASR} (init={init})"
