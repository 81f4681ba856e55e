"""A run that squashes its test images is also scored in the usual way."""

import numpy as np
from PIL import Image

from tests.data.test_leaks import SMALL
from tests.running import history_of, only_run, result_of, train


def test_the_last_epoch_also_has_the_score_of_a_run_that_keeps_the_aspect_ratio(tmp_path):
    random = np.random.default_rng(0)
    for number in range(120):
        pixels = random.integers(256, size=(4, 16, 3), dtype=np.uint8)
        file = tmp_path / "photos" / ("train" if number < 30 else "test") / "abc"[number % 3] / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(file)
    command = ["dataset=folder", f"data_dir={tmp_path / 'photos'}", *SMALL, "loss=ce", "loss.k=2", "trainer.epochs=6"]
    for square in ("true", "false"):
        assert train(tmp_path / square, *command, "model.width=8", f"dataset.square_test_resize={square}") == 0
    squashed, usual = (result_of(only_run(tmp_path / square))["metrics"] for square in ("true", "false"))
    assert [squashed[f"aspect_top{k}"] for k in (1, 2)] == [usual[f"top{k}"] for k in (1, 2)]
    assert squashed["nll"] != usual["nll"] and "aspect_top1" not in usual
    assert ["aspect_top1" in line for line in history_of(only_run(tmp_path / "true"))] == [False] * 5 + [True]
