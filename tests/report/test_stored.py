import json

import pandas as pd
import pytest

from seqdraw.cli.report import main
from seqdraw.report import load_runs
from seqdraw.report.runs import read_runs
from tests.report.made_up import make_run, make_seeds
from tests.running import python

HISTORY = [{"epoch": 1, "train_loss": 0.1 + 0.2}, {"epoch": 2, "train_loss": 1e-9, "top1": 7.5}]


def test_a_packed_line_holds_all_that_the_folder_did(tmp_path):
    folder = make_run(tmp_path / "runs", "loss=ce", {"top1": 7.5}, history=HISTORY, speed=12.5)
    main([str(tmp_path / "runs"), "--pack", str(file := tmp_path / "results" / "all.jsonl")])
    line = json.loads(file.read_text())
    record, result = (json.loads((folder / name).read_text()) for name in ("run.json", "result.json"))
    assert (line["name"], line["run"]) == (folder.name, record)
    assert {key: (line["run"] | line["result"])[key] for key in result} == result
    assert line["history"] == {"epoch": [1, 2], "train_loss": [0.1 + 0.2, 1e-9], "top1": [None, 7.5]}
    frames = [load_runs(place).drop(columns="place") for place in (folder.parent, file.parent, file)]
    assert frames[0].equals(frames[1]) and frames[0].equals(frames[2])


def test_packing_merges_by_name_blanks_speeds_and_says_what_it_left_out(tmp_path, capsys):
    file = str(tmp_path / "all.jsonl")
    make_seeds(tmp_path / "first", "loss=ce", [1, 2], speed=9)
    make_seeds(tmp_path / "second", "loss=ce", ["running", 20, 30, "failed", "diverged"], speed=9)
    main([str(tmp_path / "first"), "--pack", file])
    main([str(tmp_path / "second"), "--pack", file, "--no-speeds"])
    frame = load_runs(file).sort_values("seed").fillna({"top1": 0, "steps_per_second": 0})
    assert frame[["seed", "top1", "steps_per_second"]].to_numpy().tolist() == [
        [0, 1, 9],
        [1, 20, 0],
        [2, 30, 0],
        [4, 0, 0],
    ]
    assert "Left out 2" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "message"), [("notes.jsonl", "more than packed runs"), ("all.json", ".jsonl")])
def test_packing_overwrites_no_other_file(tmp_path, capsys, name, message):
    make_seeds(tmp_path / "runs", "loss=ce", [1])
    (tmp_path / name).write_text('{"mine": 1}\n')
    with pytest.raises(SystemExit):
        main([str(tmp_path / "runs"), "--pack", str(tmp_path / name)])
    assert message in capsys.readouterr().err and (tmp_path / name).read_text() == '{"mine": 1}\n'


def test_a_damaged_line_is_named_and_the_others_are_read(tmp_path):
    make_seeds(tmp_path / "runs", "loss=ce", [1, 2])
    main([str(tmp_path / "runs"), "--pack", str(file := tmp_path / "all.jsonl")])
    file.write_text(file.read_text()[:-20])
    runs, skipped = read_runs(file)
    assert len(runs) == 1 and skipped == ["all.jsonl, line 2: the line is damaged"]


def test_runs_csv_has_every_run_with_its_settings_and_those_that_it_implied(tmp_path, no_plots):
    make_run(tmp_path, "loss=ce", {"top1": 1}, loss__k=3, name="a")
    make_run(tmp_path, "loss=ce", {"top1": 2}, loss__temperature=4, name="b")
    make_run(tmp_path, "dataset=cub sampler=semihard", status="failed", name="c")
    main([str(tmp_path)])
    written, loaded = pd.read_csv(tmp_path / "report" / "runs.csv"), load_runs(str(tmp_path))
    assert list(written.columns) == list(loaded.columns)
    for frame in (written, loaded):
        found = frame[["run", "status", "top1", "loss.k", "loss.temperature", "model.frozen"]].fillna(0)
        expected = [
            ["a", "finished", 1, 3, 1, False],
            ["b", "finished", 2, 5, 4, False],
            ["c", "failed", 0, 0, 0, False],
        ]
        assert found.to_numpy().tolist() == expected and frame["top1"].dtype == float


@pytest.mark.slow
def test_a_whole_report_needs_neither_torch_nor_the_engine(tmp_path):
    """It does use Hydra, to learn each option's usual settings."""
    make_run(tmp_path, "loss=ce", {"top1": 1, "top5": 2})
    report = f"seqdraw.cli.report.main([{str(tmp_path)!r}])"
    code = f"import sys, seqdraw.cli.report; {report}; print({{'torch', 'seqdraw.engine'}} & set(sys.modules))"
    assert python(code).endswith("\nset()\n") and (tmp_path / "report" / "index.html").exists()


def test_a_damaged_record_of_defaults_skips_only_its_run(tmp_path, report):
    make_run(tmp_path, "loss=ce", {"top1": 1})
    record = make_run(tmp_path, "loss=svm", {"top1": 1}) / "run.json"
    record.write_text(
        json.dumps({key: one for key, one in json.loads(record.read_text()).items() if key != "defaults"})
    )
    built = report()
    assert len(built.runs) == 1 and "damaged, with no 'defaults'" in built.skipped[0]
