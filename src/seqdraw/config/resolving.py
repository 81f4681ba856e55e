"""Resolves a tree's interpolations. OmegaConf is slow at it, and the runs of a sweep have most of theirs in common."""

import copy
import os
import re
from typing import Any

from omegaconf import OmegaConf

from seqdraw.config.schema import flattened

_resolved: dict[str, dict[str, Any]] = {}


def resolved(tree: dict[str, Any]) -> dict[str, Any]:
    interpolations = " ".join(re.findall(r"\$\{[^\n]*", "\n".join(map(str, flattened(tree).values()))))
    is_plain = set(re.findall(r"\$\{\s*([\w.]+)\s*:", interpolations)) <= {"oc.env", "oc.select"}
    if not is_plain or re.search(r"\$\{\.*\$|\.\$\{", interpolations):  # It could read any key, or the clock.
        return _by_omegaconf(tree)
    words = set(re.findall(r"[\w-]+", interpolations))
    involved = {key: node for key, node in tree.items() if key in words or "${" in str(node) or "???" in str(node)}
    seen = repr([involved, [os.environ.get(word) for word in sorted(words)]])
    if seen not in _resolved:
        _resolved[seen] = _by_omegaconf(involved)
    return copy.deepcopy(tree | _resolved[seen])


def _by_omegaconf(tree: dict[str, Any]) -> Any:
    return OmegaConf.to_container(OmegaConf.create(tree), resolve=True, throw_on_missing=True)
