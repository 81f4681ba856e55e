import json

import pytest
import safetensors.torch
import torch

from seqdraw.cli.evaluate import main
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
