"""Chooses which of a protocol's files, in `configs/protocol/<name>/`, serves a run.

An interpolation in the defaults list cannot choose it, because Hydra then forbids the file to choose a model.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from seqdraw.errors import UserError


def file_for(protocol: str, files: Collection[str], datasets: Sequence[str], tasks: Sequence[str]) -> str:
    """Returns the most specific of `files`. `datasets` and `tasks` name the run's own and then those it builds on."""
    for dataset in datasets:
        for name in (*(f"{dataset}_{task}" for task in tasks), dataset):
            if name in files:
                return name
    for task in tasks:
        if task in files:
            return task
    raise UserError(
        f"protocol={protocol} serves {', '.join(files)}, and not dataset={datasets[0]} with task={tasks[0]}. "
        f"Choose another protocol, or write protocol/{protocol}/{datasets[0]}_{tasks[0]}.yaml."
    )


def refuse_keys_in_place_of_files(tree: Mapping[str, Any], choices: Mapping[str, Any]) -> None:
    """A key applies no protocol, so the run would train at full size. `choices` has the option of each group."""
    for group in ("dataset", "task"):
        if "protocols" in tree[group]:
            raise UserError(
                f"{group}={choices[group]} has a key `protocols`. Move each entry into a file of its own, such as "
                f"protocol/reduced/{choices[group]}.yaml, written like configs/protocol/reduced/classification.yaml."
            )
    chosen = choices["protocol"]
    if tree["protocol"] != chosen:
        raise UserError(
            f"protocol={chosen} is chosen, but a file labels the run `protocol: {tree['protocol']}`. Choose a protocol "
            "on the command line or in a grid, and set that key only in the protocol's own file, to that file's name."
        )
