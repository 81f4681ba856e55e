"""A run's files are rewritten only as it resumes, and no accident on the way costs it anything."""

import errno
import json
import shutil
import signal
from pathlib import Path

import pytest

from seqdraw import api
from seqdraw.cli import evaluate, report
from seqdraw.data.disk import noise_files
from seqdraw.runs.folder import RunFolder
from tests.engine.test_runs import send
from tests.release.archives import ROUNDING, command_of, contents, losses, unpack
from tests.running import TINY, assert_same_ending, only_run, train
from tests.tiers import slow_unless

pytestmark = pytest.mark.integration


class Killed(BaseException):
    pass


def kill(*arguments):
    raise Killed


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    """A search on a user's images, which today's code would split in another way."""
    unpack("63f9ee9", tmp_path, monkeypatch)
    return only_run("folder_retrieval_stopped")


def resume(folder, *more):
    return train(folder.parent, "--config-path", folder, *more)


def assert_ends_right(folder, capsys):
    capsys.readouterr()
    assert resume(folder) == 0
    assert "Resuming at step" in capsys.readouterr().out and only_run(folder.parent) == folder
    assert losses(folder) == pytest.approx(losses(only_run("folder_retrieval_finished")), rel=ROUNDING)


FILES = ["config.yaml", "images.json", "run.json", "metrics.jsonl", "model.json", "checkpoint.pt"]


@pytest.mark.parametrize("file", slow_unless(lambda file: file in ("run.json", "checkpoint.pt"), FILES))
def test_a_kill_before_any_file_is_replaced_loses_nothing(stopped, file, capsys):
    replace = Path.replace

    def killed_at_the_file(path, target):
        if target.name == file:
            kill()
        return replace(path, target)

    for _ in range(2):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
            patch.setattr(Path, "replace", killed_at_the_file)
            resume(stopped)
        assert list(api.load_runs(stopped.parent)["status"]) == ["running"]
    assert_ends_right(stopped, capsys)


def test_nothing_is_rewritten_while_another_process_holds_the_run(stopped, capsys):
    before = contents(stopped)
    with RunFolder(stopped).locked():
        assert resume(stopped) == 1
    assert "Another process is running" in capsys.readouterr().err and contents(stopped) == before
    assert_ends_right(stopped, capsys)


def test_a_dry_run_rewrites_nothing(stopped, capsys):
    before = contents(stopped)
    assert resume(stopped, "dry_run=true") == 0
    assert "1 to do" in capsys.readouterr().out and contents(stopped) == before


def test_a_read_only_folder_is_reported_found_and_scored(stopped, monkeypatch, capsys):
    finished, opened = only_run("classification_finished"), Path.open
    before = contents(finished.parent) | contents(stopped)

    def read_only(path, mode="r", *others, **options):  # File modes would not stop a test that runs as root.
        if "w" in mode and path.absolute().parent in (finished.absolute(), stopped.absolute()):
            raise OSError(errno.EROFS, "Read-only file system", str(path))
        return opened(path, mode, *others, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", read_only)
        report.main([str(finished.parent), "--to", "report"])
        evaluate.main([str(finished)])
        assert train(finished.parent, *command_of("63f9ee9", "classification")) == 0
        assert "already finished" in capsys.readouterr().out
        assert resume(stopped) == 1 and "Read-only file system" in capsys.readouterr().err
    assert contents(finished.parent) | contents(stopped) == before
    assert_ends_right(stopped, capsys)


def test_a_rebuilt_split_is_recorded_and_outlasts_new_photos(stopped, capsys):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(RunFolder, "save_checkpoint", kill)
        resume(stopped)
    images = json.loads((stopped / "images.json").read_text())
    roles = {name: {images["classes"][place] for place in role["images"]} for name, role in images["roles"].items()}
    assert roles["train"].isdisjoint(roles["test"]), "that release tested on classes that it had not trained on"
    shutil.copy(min(Path("new").iterdir()), min(Path("photos/train").iterdir()) / "added.png")
    assert_ends_right(stopped, capsys)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_run_resumes_whose_noise_matrix_is_not_utf_8(tmp_path, at_step, encoding):
    text = "# Matrice de bruit, à dix classes\n" + "0.1,0.1,0.1,0.1,0.1,0.1,0.1,0.1,0.1,0.1\n" * 10
    for name in ("utf-8", encoding):
        (tmp_path / f"{name}.csv").write_text(text, encoding=name)
    noisy = [*TINY, "noise=matrix", "noise.rate=0.5"]
    assert train(tmp_path / "whole", *noisy, f"noise.file={tmp_path}/utf-8.csv") == 0
    at_step(3, send(signal.SIGTERM))
    with pytest.MonkeyPatch.context() as version_0_2:
        version_0_2.setattr(noise_files, "read_text", lambda path: path.read_text(encoding))
        train(tmp_path / "stopped", *noisy, f"noise.file={tmp_path}/{encoding}.csv")
    stopped = only_run(tmp_path / "stopped")
    assert not (stopped / "result.json").exists() and resume(stopped) == 0
    assert_same_ending(only_run(tmp_path / "stopped"), only_run(tmp_path / "whole"))
