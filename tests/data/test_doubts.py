"""A table that could mean two things is refused, and the key that the message names settles it."""

import pytest

from seqdraw import api
from seqdraw.cli import evaluate
from seqdraw.data.readers import read_table
from seqdraw.data.readers.own import ambiguities
from seqdraw.errors import Ambiguous
from tests.data.test_leaks import CLASSIFY, SMALL, table
from tests.running import only_run, train

PLAIN = ["oak", "elm", "ash"] * 4


def labelled(*odd, plain=PLAIN):
    return "path,label", [(f'"{label}"',) for label in [*plain, *odd]]


def with_column(*values):
    return "path,label,stage", list(zip(PLAIN, values * 12, strict=False))


def written(folder, header, rows):
    return table(folder, header, [(f"{number}.jpg", *row) for number, row in enumerate(rows)])


ONE_HOT = "path,coin,target,arrow", [(1, 0, 0), (0, 1, 0), (0, 0, 1)] * 4


@pytest.mark.parametrize(
    ("content", "key"),
    [
        *((labelled(cell), "spellings") for cell in ("oak elm", "oak, ash", "oak|yew", "['oak', 'yew']", "elm+ash")),
        *((labelled(cell), "unlabelled") for cell in ("#NV", "#WERT!", "#N/D", "-999")),
        (labelled("-9999.0", plain=[0, 1, 2] * 4), "unlabelled"),
        (with_column("", "", "", "test"), "split_column"),
        (with_column("trian", "trian", "trian", "test"), "split_column"),
        (with_column("train", "train", "train", "tset"), "split_column"),
        (ONE_HOT, "label_column"),
    ],
)
def test_it_is_refused_with_the_key_that_settles_it(tmp_path, cache, content, key):
    with pytest.raises(Ambiguous, match=f"dataset.{key}") as refusal:
        read_table(written(tmp_path, *content), cache)
    assert list(refusal.value.literally) == [key]
    data = read_table(tmp_path, cache, **refusal.value.literally)
    assert len(data.train) + len(data.test) == len(content[1])


@pytest.mark.parametrize(
    "content",
    [
        labelled("red oak", "red elm", "tench, Tinca tinca", "hip/knee"),
        labelled(plain=["#FF0000", "#00FF00"] * 6),
        labelled(plain=["#cat", "dog"] * 6),
        labelled(plain=[-9, -3, 0, 3] * 3),
        with_column("spring", "autumn"),
        ("path,label,guess", [("train", "train"), ("bus", "train"), ("bus", "bus")] * 4),
        ("path,target,male,smoker", [(1, 1, 0), (0, 0, 0), (0, 1, 1)] * 4),
    ],
)
def test_an_ordinary_table_is_read(tmp_path, cache, content):
    data = read_table(written(tmp_path, *content), cache)
    assert set(data.class_names) == {str(row[0]).strip('"') for row in content[1]}


def test_a_split_of_blanks_and_test_can_be_named(tmp_path, cache):
    folder = written(tmp_path, *with_column("", "", "", "test"))
    data = read_table(folder, cache, split_column="stage", train="", test="test")
    assert (len(data.train), len(data.test)) == (9, 3)


def test_a_run_that_was_stored_on_such_a_table_still_opens(tmp_path, monkeypatch, capsys):
    folder = written(tmp_path / "data", *labelled(*["oak elm", "-999"] * 3))
    command = ["dataset=table", f"data_dir={folder}", *SMALL, *CLASSIFY]
    with monkeypatch.context() as as_released:
        for name in ("refuse_marks", "refuse_several_labels"):
            as_released.setattr(ambiguities, name, lambda *arguments: None)
        assert train(tmp_path / "runs", *command) == 0
    assert train(tmp_path / "runs", "--config-path", only_run(tmp_path / "runs")) == 0
    assert "already finished" in capsys.readouterr().out
    evaluate.main([str(only_run(tmp_path / "runs"))])
    assert "not the data" not in capsys.readouterr().err and "-999" in api.load(only_run(tmp_path / "runs")).classes
    assert train(tmp_path / "runs", *command, "trainer.epochs=2") == 1
