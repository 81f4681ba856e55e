"""Composes runs through Hydra, quickly enough for hundreds of them, and with short errors."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hydra import initialize_config_dir
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from seqdraw.config import directions, parsing, protocols  # noqa: F401  `directions` registers a resolver.
from seqdraw.config.overrides import Point, as_arguments, parse, quoted
from seqdraw.config.own_tasks import BUILDS_ON, base_of
from seqdraw.config.schema import Config, flattened
from seqdraw.errors import UserError
from seqdraw.paths import config_dir

# A composed config in plain values, its interpolations still unresolved.
Tree = dict[str, Any]

# The groups whose option config.yaml names after the task's.
_CHOSEN_BY_TASK = {"recipe": "{dataset}_{task}", "recipe/task_sampler": "{task}_{sampler}"}


class Composed(NamedTuple):
    overrides: Point  # Hydra composes `config` from these alone
    config: Config


class Composer:
    def __init__(self, loader: ConfigLoader, config_name: str | None, for_hydra: Sequence[str] = ()) -> None:
        self._loader, self._config_name, self._for_hydra = loader, config_name, list(for_hydra)
        self._sources: Sequence[Any] = ()  # where Hydra looks for files
        self._trees: dict[tuple[str, ...], tuple[Tree, Any]] = {}  # with the option that each group has
        self._content = cache(self._read_content)
        self.options = cache(self._list_options)

    def compose(self, point: Point) -> Composed:
        """Its overrides are `point` and the files that follow from it, less the keys that this run lacks."""
        point = self._inherited(point) | point
        point = self._protocol_file(point) | point
        tree, applied = self.tree(point)
        if _needs_pretrained_weights(tree, point):
            tree, applied = self.tree(applied | {"model.weights": "${model.imagenet_weights}"})
        config = as_config(tree)
        if _must_score_every_epoch(config, point) and "protocol" in self._composed(self._for_groups(point))[1]:
            tree, applied = self.tree(applied | {"trainer.eval_every": "1"})  # But not for a stored run's config.
            config = as_config(tree)
        return Composed(applied, config)

    def tree(self, point: Point) -> tuple[Tree, Point]:
        """Hydra composes each choice of groups once, which is the slow part. Values are set on a copy."""
        applied = self._for_groups(point)
        tree = copy.deepcopy(self._composed(applied)[0])
        for key, text in point.items():
            parent, _, name = key.rpartition(".")
            node = dict(parsing.dotted(tree)).get(parent) if parent else tree
            if key not in applied and isinstance(node, dict) and name in node:
                value: Any = parse(f"{key}={text}").value()
                if isinstance(value, dict) and isinstance(node[name], dict):
                    value = OmegaConf.to_container(OmegaConf.merge(node[name], value))
                node[name] = copy.deepcopy(value)
                applied[key] = text
        return tree, applied

    def remember(self, point: Point, tree: Tree, runtime: Any) -> None:
        """Spares composing what Hydra has composed already. `runtime` is its `hydra.runtime`."""
        self._sources = runtime.config_sources
        self._trees[tuple(sorted(as_arguments(self._for_groups(point))))] = tree, runtime.choices

    def is_group(self, key: str) -> bool:
        group = key.partition("@")[0]
        return "." not in group and group.partition("/")[0] in self._top_groups and bool(self.options(group))

    @cached_property
    def _top_groups(self) -> list[str]:
        """Hydra loads the main config anew for each question, so most keys are best not asked about."""
        return self._loader.get_group_options("", ObjectType.GROUP, self._config_name, self._for_hydra)

    def _list_options(self, group: str) -> list[str]:
        found = self._loader.get_group_options(group, config_name=self._config_name, overrides=self._for_hydra)
        return sorted(set(found))

    def _for_groups(self, point: Point) -> Point:
        return {key: text for key, text in point.items() if key[0] in "+~" or self.is_group(key)}

    def _composed(self, groups: Point) -> tuple[Tree, Any]:
        arguments = tuple(sorted(as_arguments(groups)))
        if arguments not in self._trees:
            with short_errors():
                overrides = [*self._for_hydra, *arguments]
                config = self._loader.load_configuration(self._config_name, overrides, RunMode.RUN, from_shell=False)
            self.remember(groups, as_tree(config), config.hydra.runtime)
        return self._trees[arguments]

    def _inherited(self, point: Point) -> Point:
        """Hydra chooses recipes by the name of the task's file. Where that finds none, its base's are chosen."""
        tree, choices = self._composed(self._for_groups(point))
        if not isinstance(tree.get("task"), dict) or not isinstance(tree.get("dataset"), dict):
            raise UserError("This config has no task or no dataset. Begin its file with `defaults: [config, _self_]`.")
        option = choices.get("task")
        base = base_of(tree["task"], self._ancestors(f"task/{option}")) if option else None
        if base is None or base == option:
            return {}
        inherited = {f"++task.{BUILDS_ON}": base}
        for group, pattern in _CHOSEN_BY_TASK.items():
            own, of_base = (pattern.format_map({**choices, "task": name}) for name in (option, base))
            if choices.get(group) == own and own not in self.options(group) and of_base in self.options(group):
                inherited[group] = of_base
        return inherited

    def _protocol_file(self, point: Point) -> Point:
        """Returns the override that adds the protocol's file for this data set and task, if it has such files."""
        tree, choices = self._composed(self._for_groups(point))
        if "protocol" not in choices:  # A stored run's config has no groups, and holds its protocol's values already.
            return {}
        protocols.refuse_keys_in_place_of_files(tree, choices)
        protocol, dataset, task = choices["protocol"], choices["dataset"], choices["task"]
        files = self.options(f"protocol/{protocol}")
        if not files:
            return {}
        datasets = [dataset, *self._ancestors(f"dataset/{dataset}")]
        tasks = [task, tree["task"].get(BUILDS_ON, task)]
        return {f"+protocol/{protocol}": protocols.file_for(protocol, files, datasets, tasks)}

    def _ancestors(self, name: str) -> Iterator[str]:
        """Yields the options of its own group that a file builds on, directly or through others."""
        for entry in self._content(name).get("defaults", ()):
            if isinstance(entry, str) and entry != "_self_":
                parent = entry.partition("@")[0].rpartition("/")[2]
                yield parent
                yield from self._ancestors(Path(name).with_name(parent).as_posix())

    def _read_content(self, name: str) -> Any:
        folders = [Path(source.path) for source in self._sources if source.schema == "file"]
        files = [file for folder in folders if (file := folder / f"{name}.yaml").is_file()]
        return OmegaConf.to_container(OmegaConf.load(files[0])) if files else {}


def _needs_pretrained_weights(tree: Tree, point: Point) -> bool:
    """A frozen network has ImageNet's weights, unless the command says otherwise."""
    model = tree.get("model")
    if not isinstance(model, dict) or "model.weights" in {key.lstrip("+") for key in point}:
        return False
    return model.get("frozen") is True and bool(model.get("imagenet_weights")) and model.get("weights", "") is None


def _must_score_every_epoch(config: Config, point: Point) -> bool:
    """Protocols and data sets score rarely to save time, which must not keep early stopping from acting."""
    trainer, typed = config.trainer, {key.lstrip("+") for key in point}
    if not trainer.patience or trainer.eval_every == 1 or "trainer.eval_every" in typed:
        return False
    return "trainer.patience" in typed or trainer.epochs <= trainer.eval_every * trainer.patience


def as_tree(config: DictConfig) -> Tree:
    values: Any = OmegaConf.to_container(config)
    return {key: value for key, value in values.items() if key != "hydra"}


@contextmanager
def composer_for(directory: Path, *extra: Path | None, config_name: str = "config") -> Iterator[Composer]:
    """For callers outside `hydra.main`. `extra` are a user's folders of further options."""
    for folder in filter(None, extra):
        refuse_hidden_files(folder, directory)
    with own_hydra(), initialize_config_dir(str(directory.absolute()), job_name="seqdraw", version_base="1.3"):
        yield Composer(GlobalHydra.instance().config_loader(), config_name, [search_path(*extra, config_dir())])


def refuse_hidden_files(own: Path, primary: Path) -> None:
    """Of two files with one name Hydra takes that in the `primary` folder, and would pass the user's over."""
    for file in sorted(own.rglob("*.yaml")):
        first = primary / file.relative_to(own)
        if first.is_file() and first.read_bytes() != file.read_bytes():
            raise UserError(f"{file} has the name of {first}, which would be used in its place. Rename your file.")


@contextmanager
def own_hydra() -> Iterator[None]:
    """The caller may be a notebook or a program that has set Hydra up for itself."""
    theirs = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
    GlobalHydra.instance().clear()
    try:
        yield
    finally:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = theirs


def search_path(*folders: Path | None) -> str:
    return f"hydra.searchpath=[{','.join(quoted(f'file://{folder.absolute()}') for folder in folders if folder)}]"


def as_config(tree: Tree) -> Config:
    """Drops the keys that have done their work in composing, and checks the rest against the schema."""
    if "refusal" in tree:  # From the file of a protocol that must not serve this data set.
        raise UserError(tree["refusal"])
    for key in tree.get("experiment") or ():
        if key in Config.__annotations__:
            raise UserError(f"The experiment sets {key}, which needs `# @package _global_` as its file's first line.")
    read = _tuned_keys_in(str(tree)) | _built_in_tuned_keys()
    for key in flattened({"tuned": tree.get("tuned") or {}}):
        if not any(key == other or key.startswith(f"{other}.") for other in read):
            raise UserError(f"No option reads {key}. Correct it, or set the option's own key.")
    bare = {key: value for key, value in tree.items() if key != "experiment"}
    bare["task"] = {key: value for key, value in bare["task"].items() if key != BUILDS_ON}
    with short_errors():
        values = resolved(bare)
    config = parsing.parse({key: values[key] for key in bare if key != "tuned" and not _only_referred_to(key, bare)})
    if config.dataset.tasks and tree["task"].get(BUILDS_ON) in config.dataset.tasks:
        config.dataset.tasks = [*dict.fromkeys([*config.dataset.tasks, config.task["name"]])]
    if config.protocol == "paper":  # `runs.complete` gives that label only to a run with the paper's settings.
        config.protocol = "custom"
    return config


def resolved(tree: Tree) -> Any:
    return OmegaConf.to_container(OmegaConf.create(tree), resolve=True, throw_on_missing=True)


def _only_referred_to(key: str, raw: dict[str, Any]) -> bool:
    """Such as a user's `width: 64`, with `model.width: ${width}`."""
    return key not in Config.__annotations__ and bool(re.search(rf"\$\{{([\w.]+:|\.+)?{re.escape(key)}\b", str(raw)))


def _tuned_keys_in(text: str) -> set[str]:
    """Those that an interpolation reads."""
    return set(re.findall(r"\$\{(?:[\w.]+:\s*)?(tuned\.[\w.-]+)", text))


@cache
def _built_in_tuned_keys() -> set[str]:
    return _tuned_keys_in("".join(path.read_text(encoding="utf-8") for path in config_dir().rglob("*.yaml")))


@contextmanager
def short_errors(lead: str = "") -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        if isinstance(error, MissingConfigException) and error.options:
            group, _, option = str(error.missing_cfg_file).rpartition("/")
            options = ", ".join(error.options) + (", or a number from 0 to 1" if group == "noise" else "")
            raise UserError(f"{group}={option} is unknown. Use one of: {options}.") from None
        lines = [*str(error).splitlines()[:1], *str(error.__cause__ or "").splitlines()[:1]]
        fix = f". Set {error.full_key}." if isinstance(error, MissingMandatoryValue) else ""
        advice = [line for line in str(error).splitlines() if line.startswith("To append to your default list")]
        raise UserError(" ".join([lead + ": ".join(lines) + fix, *advice])) from None
