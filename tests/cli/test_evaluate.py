import json
import shutil

import pytest
import safetensors.torch
import torch

from seqdraw.cli import evaluate
from seqdraw.cli.evaluate import main
from tests.cli.test_after_training import run
from tests.data.test_leaks import CLASSIFY, SMALL
from tests.data.trees import class_tree, write_image
from tests.running import TINY, checkpoint_of, only_run, result_of, train

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("loss", ["wswr", "margin"])
def test_a_run_scores_the_same_again_and_exports_its_weights(tmp_path, loss):
    train(tmp_path, *TINY, f"loss={loss}")
    folder = only_run(tmp_path)
    main([str(folder), "--export", "--json", str(tmp_path / "scores.json")])
    assert json.loads((tmp_path / "scores.json").read_text()) == result_of(folder)["metrics"]
    exported = safetensors.torch.load_file(folder / "model.safetensors")
    torch.testing.assert_close(exported, dict(checkpoint_of(folder)["model"]), rtol=0, atol=0)
    assert train(tmp_path / "next", *TINY, f"model.weights={folder / 'model.safetensors'}") == 0


def test_a_stored_config_cannot_choose_code_to_run(tmp_path, capsys):
    train(tmp_path, *TINY)
    config = only_run(tmp_path) / "config.yaml"
    config.write_text(config.read_text().replace("seqdraw.losses.WSWRLoss", "builtins.print"))
    with pytest.raises(SystemExit):
        main([str(config.parent)])
    assert "names builtins.print, which is no loss option" in capsys.readouterr().err


def test_a_folder_that_is_no_run_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path)])
    assert "is not a finished run" in capsys.readouterr().err


@pytest.fixture(scope="module")
def on_photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    command = ["dataset=folder", f"data_dir={class_tree(root / 'photos', 'bcd', 15)}", *SMALL, *CLASSIFY]
    assert train(root / "runs", *command, "dataset.val_fraction=0.3", "trainer.precision=fp32") == 0
    return only_run(root / "runs"), root / "photos"


CHANGES = {
    "photos added": lambda photos: [write_image(photos / "b" / f"00{n}.jpg", 900 + n) for n in range(9)],
    "a class renamed": lambda photos: (photos / "b").rename(photos / "z"),
    "a class added": lambda photos: [write_image(photos / "a" / f"{n}.jpg", 900 + n) for n in range(9)],
    "a class removed": lambda photos: shutil.rmtree(photos / "c"),
    "a photo replaced": lambda photos: write_image(min((photos / "c").iterdir()), 900),
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_scores_the_recorded_images_or_refuses(on_photos, tmp_path, capsys, change):
    folder, photos = on_photos
    CHANGES[change](shutil.copytree(photos, tmp_path / "photos"))
    words = [folder, "--data-dir", tmp_path / "photos", "--precision=fp32", "--json", tmp_path / "scores.json"]
    if change in ("a class removed", "a photo replaced"):
        assert run(evaluate, *words) == 2 and "not those that the run used" in capsys.readouterr().err
    else:
        assert run(evaluate, *words) == 0
        assert json.loads((tmp_path / "scores.json").read_text()) == pytest.approx(result_of(folder)["metrics"])
