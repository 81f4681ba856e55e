"""Splits of a user's own images mean what they say, and what they print."""

import json
import shutil

import numpy as np
import pytest

from seqdraw.data import summary
from seqdraw.errors import UserError
from seqdraw.runs.reading import read_data, split_data
from tests.data.trees import class_tree, write_image
from tests.running import only_run, planned, result_of, task_of, train

SMALL = ["model=small_cnn", "model.width=2", "dataset.image_size=8", "trainer.batch_size=8", "trainer.workers=0"]
SMALL += ["trainer.epochs=1", "trainer.plots=false"]
CLASSIFY, RETRIEVE = ["loss=ce", "loss.k=1"], ["loss=triplet", "sampler=semihard"]


def split(root, dataset, *overrides):
    (config,) = planned(f"dataset={dataset}", f"data_dir={root}", *SMALL, *overrides)
    data = read_data(config)
    return data, split_data(config, data)


def names(data, part):
    return [path.rpartition("/")[2] for path in map(str, data.images(part.numbers).locations())]


def table(root, header, rows):
    """The first cell of a row names its image."""
    for number, row in enumerate(rows):
        write_image(root / row[0], number, (8, 8))
    (root / "labels.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return root


def marked(sides, classes="abcd", each=4):
    return [(f"{side}_{name}{number}.png", name, side) for side in sides for name in classes for number in range(each)]


@pytest.mark.parametrize("task", [CLASSIFY, RETRIEVE], ids=["classification", "retrieval"])
def test_copies_stay_on_one_side_of_every_split_that_we_make(tmp_path, task):
    for path in list(class_tree(tmp_path, "abcd", 15).rglob("*.jpg")):
        for copy in range(2):
            shutil.copy(path, path.with_stem(f"{path.stem} copy {copy}"))
    data, splits = split(tmp_path, "folder", *task, "dataset.val_fraction=0.3")
    sides = [
        {path.read_bytes() for path in map(tmp_path.joinpath, data.images(part.numbers).locations())}
        for part in splits.parts.values()
    ]
    assert len(sides) == 3 and all(sides) and sum(map(len, sides)) == len(set.union(*sides)) == 60


@pytest.mark.parametrize("task", [CLASSIFY, RETRIEVE], ids=["classification", "retrieval"])
def test_a_patients_images_stay_on_one_side(tmp_path, task):
    rows = [
        (f"p{patient}_{shot}.png", "abcd"[patient % 4], f"{patient}{end}")
        for patient in range(40)
        for shot, end in enumerate(["", "", ".0"])
    ]
    arguments = [*task, "dataset.val_fraction=0.3", "dataset.group_column=patient"]
    data, splits = split(table(tmp_path, "path,label,patient", rows), "table", *arguments)
    sides = [{name.partition("_")[0] for name in names(data, part)} for part in splits.parts.values()]
    assert len(sides) == 3 and all(sides) and sum(map(len, sides)) == 40


@pytest.mark.parametrize("task", [CLASSIFY, RETRIEVE], ids=["classification", "retrieval"])
def test_copies_across_a_given_split_keep_only_their_last_role_and_are_counted(tmp_path, task):
    table(tmp_path, "path,label,split", marked(["train", "val", "test"]))
    copies = {
        "test_a0": "train_a0",
        "test_a1": "train_a1",
        "val_b0": "train_b0",
        "test_c0": "val_c0",
        "train_d0": "train_c0",
    }
    for target, source in copies.items():
        shutil.copy(tmp_path / f"{source}.png", tmp_path / f"{target}.png")
    data, splits = split(tmp_path, "table", *task)
    kept = {name for part in splits.parts.values() for name in names(data, part)}
    assert {row[0] for row in marked(["train", "val", "test"])} - kept == {
        *("train_a0.png", "train_a1.png", "train_b0.png", "val_c0.png")
    }
    assert "Left out 2 training images with a copy among the test images" in summary.describe(data, splits)
    (disputed,) = summary.oddities(data, splits)
    assert disputed.startswith("2 images have a copy with another label") and "train_c0.png" in disputed


def test_a_group_across_a_given_split_does_not_train(tmp_path):
    rows = [(*row, "ann" if row[0] in ("train_a0.png", "test_b1.png") else row[0]) for row in marked(["train", "test"])]
    table(tmp_path, "path,label,split,patient", rows)
    data, splits = split(tmp_path, "table", *CLASSIFY, "dataset.group_column=patient")
    assert (len(splits.train), len(splits.test)) == (15, 16) and "train_a0.png" not in names(data, splits.train)


def test_a_test_set_that_copies_all_the_training_images_keeps_a_fifth_of_them(tmp_path):
    shutil.copytree(class_tree(tmp_path / "train", "ab", 10), tmp_path / "test")
    data, splits = split(tmp_path, "folder", *CLASSIFY)
    assert (np.bincount(splits.train.labels).tolist(), np.bincount(splits.test.labels).tolist()) == ([8, 8], [2, 2])
    assert not set(data.contents[splits.train.numbers]) & set(data.contents[splits.test.numbers])
    assert "Left out 16 test images" in " ".join(splits.notes)


def test_it_is_refused_if_a_class_is_too_small_for_that(tmp_path):
    shutil.copytree(class_tree(tmp_path / "train", "ab", 1), tmp_path / "test")
    with pytest.raises(UserError, match="Every training image has a copy among the test images"):
        split(tmp_path, "folder", *CLASSIFY)


def test_retrieval_keeps_a_given_split_unless_asked_for_unseen_classes(tmp_path):
    table(tmp_path, "path,label,split", marked(["train", "test"], each=8))
    data, kept = split(tmp_path, "table", *RETRIEVE)
    assert {name[:5] for name in names(data, kept.train)} == {"train"} and len(set(kept.train.labels)) == 4
    _, halved = split(tmp_path, "table", *RETRIEVE, "dataset.unseen_classes=true")
    assert (set(halved.train.labels), set(halved.test.labels)) == ({0, 1}, {2, 3})
    assert "Test: 32 images of 2 classes" in summary.describe(data, halved)


def test_retrieval_can_train_on_all_the_classes_of_a_folder(tmp_path):
    _, splits = split(class_tree(tmp_path, "abcd", 20), "folder", *RETRIEVE, "dataset.unseen_classes=false")
    assert set(splits.train.labels) == {0, 1, 2, 3} >= set(splits.test.labels)


@pytest.mark.parametrize("task", [CLASSIFY, RETRIEVE], ids=["classification", "retrieval"])
def test_a_given_validation_set_validates_and_the_lines_the_counts_and_the_loaders_agree(tmp_path, capsys, task):
    for side, count in (("train", 6), ("val", 2), ("test", 3)):
        for number in range(4 * count):
            write_image(tmp_path / "data" / side / "abcd"[number % 4] / f"{number}.png", [count, number], (8, 8))
    arguments = ["dataset=folder", f"data_dir={tmp_path / 'data'}", *SMALL, *task, "trainer.patience=2"]
    assert train(tmp_path / "runs", *arguments) == 0
    printed, stored = capsys.readouterr().out, result_of(only_run(tmp_path / "runs"))["provenance"]["data"]
    built = task_of(*planned(*arguments))
    scored = built.evaluations if task is CLASSIFY else built.scored
    assert [len(loader.split) for loader in (built.train, *scored.values())] == [24, 12, 8]
    assert [stored[part] for part in ("train", "test", "validation")] == [24, 12, 8]
    assert all(line in printed for line in ("Train: 24 images", "Test: 12 images", "Validation: 8 images"))


def test_queries_are_searched_in_the_gallery_and_do_not_find_each_other(tmp_path):
    """A class's queries are one picture, which in the gallery has another class."""
    root = table(tmp_path / "data", "path,label,split", [*marked(["train"]), *marked(["query", "gallery"], "wxyz", 2)])
    for place, name in enumerate("wxyz"):
        for number, file in enumerate([f"query_{name}0", f"query_{name}1", f"gallery_{'wxyz'[place - 1]}0"]):
            write_image(root / f"{file}.png", [99, place], (8, 8))
            with (root / f"{file}.png").open("ab") as picture:
                picture.write(bytes(number))  # Other bytes, so that it is no copy.
    assert train(tmp_path / "runs", "dataset=table", f"data_dir={root}", *SMALL, *RETRIEVE) == 0
    result = result_of(only_run(tmp_path / "runs"))
    assert (result["metrics"]["recall@1"], result["metrics"]["recall@8"]) == (0, 100)
    assert [result["provenance"]["data"][role] for role in ("queries", "gallery")] == [8, 8]


def test_a_slip_in_a_split_column_that_was_found_by_its_values_is_refused_with_its_line(tmp_path):
    rows = marked(["train", "test"])
    rows[3] = (*rows[3][:2], "trian")
    with pytest.raises(UserError, match="line 5: the split 'trian'"):
        split(table(tmp_path, "path,label,fold", rows), "table", *CLASSIFY)


@pytest.mark.parametrize("mark", ["#N/A", "-1"])
def test_a_mark_for_no_label_is_no_class(tmp_path, mark):
    table(tmp_path, "path,label,split", [*marked(["train", "test"]), ("odd.png", mark, "train")])
    with pytest.raises(UserError, match=r"line 34: no label for 'odd\.png'"):
        split(tmp_path, "table", *CLASSIFY)
    assert split(tmp_path, "table", *CLASSIFY, "dataset.skip_unlabelled=true")[0].class_names == tuple("abcd")


EXPORTS = {
    "a column for each class": lambda rows: (
        ["filename, a, b, c, d"]
        + [", ".join([path, *(str(int(label == name)) for name in "abcd")]) for path, label, _ in rows]
    ),
    "is_valid": lambda rows: (
        ["fname,label,is_valid"] + [f"{path},{label},{side == 'test'}" for path, label, side in rows]
    ),
    "a space": lambda rows: [f"{path} {label}" for path, label, _ in rows],
    "a server's paths": lambda rows: ["image,label"] + [f"/srv/upload/7/{path},{label}" for path, label, _ in rows],
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_a_table_as_another_tool_exports_it_is_read(tmp_path, tool):
    table(tmp_path, "", rows := marked(["train", "test"]))
    (tmp_path / "labels.csv").write_text("\n".join(EXPORTS[tool](rows)))
    data, splits = split(tmp_path, "table", *CLASSIFY)
    found = {
        name: data.class_names[label]
        for part in splits.parts.values()
        for name, label in zip(names(data, part), part.labels, strict=True)
    }
    assert found == {path: label for path, label, _ in rows}
    assert tool != "is_valid" or {name[:4] for name in names(data, splits.test)} == {"test"}


def test_a_renamed_class_is_the_same_run_under_its_new_name(tmp_path, capsys):
    root = class_tree(tmp_path / "data", ["cat", "dog"])
    arguments = ["dataset=folder", f"data_dir={root}", *SMALL, *CLASSIFY]
    train(tmp_path / "runs", *arguments)
    (root / "dog").rename(root / "hound")
    assert train(tmp_path / "runs", *arguments) == 0 and "dog is now hound" in capsys.readouterr().out
    folder = only_run(tmp_path / "runs")
    assert json.loads((folder / "model.json").read_text())["classes"] == ["cat", "hound"]
    assert "hound" in (folder / "per_class.csv").read_text()


def test_the_papers_data_sets_keep_their_halves():
    (config,) = planned("dataset=demo", "loss=triplet")
    splits = split_data(config, read_data(config))
    assert np.intersect1d(splits.train.labels, splits.test.labels).size == 0


@pytest.mark.parametrize(("keys", "expected"), [(RETRIEVE, 8), (CLASSIFY, 10)])
def test_copies_inside_the_test_images_count_once_in_a_search(tmp_path, keys, expected):
    root = class_tree(tmp_path / "train", "abcd").parent
    for number in range(8):
        write_image(root / "test" / "abcd"[number % 4] / f"{number}.jpg", 5000 + number)
    for name in ("a/0.jpg", "b/1.jpg"):
        shutil.copy(root / "test" / name, (root / "test" / name).with_name("twin.jpg"))
    assert len(split(root, "folder", *keys)[1].test) == expected


def test_a_querys_copy_in_the_gallery_serves_only_the_other_queries(tmp_path):
    table(tmp_path, "path,label,split", [*marked(["train"]), *marked(["query", "gallery"], "yz", 2)])
    shutil.copy(tmp_path / "query_y0.png", tmp_path / "gallery_y0.png")
    data, splits = split(tmp_path, "table", *RETRIEVE)
    queries, gallery = (set(np.array(names(data, splits.test))[marks]) for marks in splits.galleries["test"])
    assert (len(queries), len(gallery), queries & gallery) == (4, 4, {"query_y0.png"})


def test_queries_with_no_classmate_are_counted(tmp_path):
    rows = [(f"{n}.jpg", "ab"[n % 2], "train") for n in range(16)]
    rows += [(f"q{n}.jpg", "cdefg"[n], "query") for n in range(5)] + [
        (f"g{n}.jpg", "cd"[n], "gallery") for n in range(2)
    ]
    said = summary.describe(*split(table(tmp_path, "path,label,split", rows), "table", *RETRIEVE))
    assert "3 queries have no classmate to find, so the scores are of the other 2" in said


@pytest.mark.parametrize("needing", ["sampler=asr_ppo", "trainer.patience=2"])
def test_validation_of_one_class_is_refused_like_none(tmp_path, capsys, needing):
    rows = [(f"{n}.jpg", max(n // 2, 1)) for n in range(24)]  # Pairs, but for a first class of four.
    command = ["dataset=table", f"data_dir={table(tmp_path, 'path,label', rows)}", *SMALL, *RETRIEVE]
    assert train(tmp_path / "runs", *command, needing) == 1
    assert "needs validation images" in capsys.readouterr().err and not (tmp_path / "runs").exists()
    assert train(tmp_path / "runs", *command) == 0 and "all of one class" in capsys.readouterr().err


def test_the_printed_shares_are_those_that_were_kept(tmp_path):
    root = class_tree(tmp_path / "small", "abcdefgh", per_class=5)
    data, splits = split(root, "folder", *RETRIEVE, "dataset.fraction=0.1", "dataset.val_fraction=0")
    assert len(splits.train) == 16 and "from 80% of the images" in summary.describe(data, splits)

    rows = [(f"{n}.jpg", "ab"[n % 2], "large" if n < 30 else n // 2) for n in range(50)]
    root = table(tmp_path / "groups", "path,label,who", rows)
    data, splits = split(root, "table", *CLASSIFY, "dataset.group_column=who", "dataset.val_fraction=0.5")
    trained, validated, tested = map(len, splits.parts.values())
    assert f"{100 * tested / 50:.3g}% of the images" in splits.origins["test"]
    assert splits.origins["validation"].startswith(f"{100 * validated / (trained + validated):.3g}% of")


def test_the_lines_name_only_the_classes_and_the_scores_that_the_run_has(tmp_path, capsys):
    command = ["dataset=folder", f"data_dir={class_tree(tmp_path / 'photos', 'abcdefgh')}", *SMALL, *CLASSIFY]
    assert train(tmp_path / "runs", *command, "dataset.max_classes=4", "dataset.test=none") == 0
    printed = capsys.readouterr().out
    assert "Classes: a, b, c, d\n" in printed and "ended without" not in printed


def test_what_seqdraw_writes_inside_data_dir_is_never_data(tmp_path, monkeypatch):
    monkeypatch.chdir(class_tree(tmp_path, "abc"))
    command = ["dataset=folder", "data_dir=.", "cache_dir=cache", *SMALL, *CLASSIFY]
    write_image(tmp_path / "cache" / "unpacked" / "0.jpg", 77)
    assert train("runs", *command, "trainer.plots=true") == train("runs", *command) == train("other", *command) == 0
    for out_dir in ("runs", "other"):
        assert json.loads((only_run(out_dir) / "model.json").read_text())["classes"] == ["a", "b", "c"]
    assert train(".", *command) == 1
