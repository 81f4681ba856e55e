"""What a launcher calls for each run, here or on a compute node."""

import gc
from dataclasses import dataclass, field
from pathlib import Path

from omegaconf import DictConfig

from seqdraw.cli.composer import as_config
from seqdraw.cli.console import format_metrics, log, start_logging
from seqdraw.data.images import ImageData
from seqdraw.engine.assembly import read_data
from seqdraw.engine.provenance import source_digest
from seqdraw.engine.run import Result, run
from seqdraw.engine.schema import Config
from seqdraw.errors import UserError


class RunFailed(Exception):
    """Holds only a message, so that a sweep does not keep a failed run's tensors alive."""


@dataclass
class DataShelf:
    """Reads a data set once for all the runs of a command, and keeps its error likewise."""

    _read: dict[tuple[object, ...], ImageData | str] = field(default_factory=dict)

    def get(self, config: Config) -> ImageData:
        key = (config.dataset._target_, config.data_dir, config.dataset.skip_broken)
        if key not in self._read:
            try:
                self._read[key] = read_data(config)
            except UserError as error:
                self._read[key] = str(error)
        if isinstance(data := self._read[key], str):
            raise UserError(data)
        return data


@dataclass
class Job:
    shelf: DataShelf = field(default_factory=DataShelf)

    def __call__(self, tree: DictConfig) -> tuple[Path, Result]:
        """Reports failure by raising: `sys.exit` would end the whole sweep."""
        start_logging()
        source_digest()  # Before an edit can make the files differ from what was imported.
        try:
            config = as_config(tree)
            path, result = run(config, self.shelf.get(config))
        except (UserError, OSError) as error:
            log.error("%s", message := str(error))
        except Exception as error:
            log.exception("%s", message := f"{type(error).__name__}: {error}")
        else:
            announce(path, result)
            return path, result
        finally:
            gc.collect()
        raise RunFailed(message)


def describe(result: Result) -> str:
    labels = [result["protocol"], *(["synthetic data"] if result["synthetic"] else [])]
    return f"{result['status']} ({', '.join(labels)}): {format_metrics(result['metrics']) or result['error']}"


def announce(path: Path, result: Result) -> None:
    log.info("%s\n  results: %s\n  curves:  %s", describe(result), path / "result.json", path / "curves.png")
    if is_stale(result):
        log.warning(STALE, "This result comes")


STALE = "%s, wholly or partly, from other source code than this. Add rerun=true to set it aside and train afresh."


def is_stale(result: Result) -> bool:
    return any(stretch["source_digest"] != source_digest() for stretch in result["provenance"]["stretches"])
