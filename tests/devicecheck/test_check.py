import json

import pytest
import torch

from seqdraw.config.composer import composer_for
from seqdraw.devicecheck import agreement, choices, hours
from seqdraw.devicecheck.command import main
from seqdraw.losses import SmoothTopKSVMLoss
from seqdraw.paths import config_dir
from seqdraw.samplers import SemihardSampler
from seqdraw.tasks.runtime import Runtime
from tests.running import TINY, planned, train


@pytest.fixture(scope="module")
def composer():
    with composer_for(config_dir()) as composer:
        return composer


@pytest.fixture(scope="module")
def checks(composer):
    return dict(agreement.checks(composer, Runtime(torch.device("cpu"))))


@pytest.mark.slow
def test_every_loss_sampler_kernel_and_precision_passes_here(composer, checks):
    named = {word.rstrip(",") for name in checks for word in name.split()}
    assert {*composer.options("loss"), *composer.options("sampler"), "numba", "fp16"} - named == {"none"}
    quick = [name for name in checks if not name.startswith("graph with") or name.endswith(("wswr", "margin"))]
    assert {name: fault for name in quick if (fault := checks[name]())} == {}


def test_a_device_that_computes_wrongly_fails(checks, monkeypatch):
    per_sample, draw = SmoothTopKSVMLoss.per_sample, SemihardSampler.draw

    def skewed(loss, logits, target):
        return per_sample(loss, logits * (1.02 if logits.dtype == torch.float32 else 1), target)

    def blind(sampler, points, labels):
        return draw(sampler, points * (points.dtype == torch.float64), labels)

    monkeypatch.setattr(SmoothTopKSVMLoss, "per_sample", skewed)
    monkeypatch.setattr(SemihardSampler, "draw", blind)
    assert "off by" in checks["loss svm, k=5"]() and "off by" in checks["sampler semihard"]()


@pytest.mark.parametrize(
    ("experiment", "steps", "images"),
    [
        ("wswr_table1", 231 * 200 * 391, {10 * 10_000}),
        ("asr_table4", 3 * 150 * 44, {151 * (5924 + 900) + 150 * 44 // 30 * 900}),  # 9 of each class validate.
        ("demo", 0, set()),
    ],
)
def test_an_experiments_work_is_counted_without_its_data(composer, experiment, steps, images):
    workload = hours.workload(composer, experiment)
    assert sum(count for _, count in workload) == steps
    assert {hours.full_size_work(config).images for config, _ in workload} == images


def test_the_command_writes_its_json_and_a_dry_run_then_shows_hours(tmp_path, monkeypatch, capsys, checks):
    (tmp_path / "experiment").mkdir()
    grid = dict(word.split("=") for word in TINY) | {"seed": [0, 1]}
    (tmp_path / "experiment" / "tiny.yaml").write_text(json.dumps({"grids": [grid]}))
    monkeypatch.setenv("SEQDRAW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(hours.SIZES, "demo", hours.Size(3000, 100, test_images=1000))
    monkeypatch.setattr(agreement, "checks", lambda *_: [("good", checks["loss ce, k=5"]), ("bad", lambda: 1 / 0)])
    monkeypatch.setattr(choices, "alternatives", lambda _: [{"loss.backend": "torch"}])
    monkeypatch.setattr(choices, "steps_a_second", lambda _, point, *rest: 2 + len(point))
    with pytest.raises(SystemExit, match="1"):
        main(["--json", str(tmp_path / "out.json"), "--config-dir", str(tmp_path), "--experiments", "tiny"])
    printed = capsys.readouterr().out
    assert "FAILED bad: ZeroDivisionError" in printed and "so type: loss.backend=torch" in printed
    written, timed = (json.loads((tmp_path / name).read_text()) for name in ("out.json", "cache/timings.json"))
    (seconds,), (image_seconds,) = timed["seconds"].values(), timed["image_seconds"].values()
    assert written.pop("choices") == {"the defaults": 2, "loss.backend=torch": 3}
    assert written == {
        "device": timed["device"],
        "checks": {"good": True, "bad": False},
        "hours": {"tiny": pytest.approx((40 * seconds + 4 * 100 * image_seconds) / 3600)},
    }

    # Half an hour of steps, and 100 test images twice. An older file has no time for those, so a third of 90 s / 32.
    older = {"device": timed["device"], "seconds": dict.fromkeys(timed["seconds"], 90)}
    for content, each in ((older | {"image_seconds": dict.fromkeys(timed["image_seconds"], 9)}, 1), (older, 0.552)):
        (tmp_path / "cache" / "timings.json").write_text(json.dumps(content))
        train(tmp_path / "runs", "-m", *TINY, "loss=wswr,ce", "seed=0,1", "dry_run=true")
        printed = capsys.readouterr().out
        assert printed.count(f"20 of 20 steps left, {each:.2f} hours") == 2
        assert f"About {2 * each:.1f} hours on {timed['device']}, for the 2 runs whose speed is known." in printed


def test_the_fp32_check_fails_if_fp32_steps_are_coarse(checks, monkeypatch):
    convolve = torch.nn.Conv2d.forward

    def coarse(layer, maps):
        outputs = convolve(layer, maps)
        return outputs if outputs.dtype == torch.float64 else outputs + (outputs.round() - outputs).detach()

    assert checks["precision fp32"]() is None
    monkeypatch.setattr(torch.nn.Conv2d, "forward", coarse)
    assert "three steps gave" in checks["precision fp32"]()


def test_a_timed_step_has_the_runs_frozen_batch_norm():
    (config,) = planned("dataset=cub", "model=resnet18", "dataset.image_size=32", "trainer.batch_size=8")
    model = hours.stand_in_trainer(config, Runtime(torch.device("cpu"))).model.train()
    assert not any(layer.training for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d))


@pytest.mark.parametrize("loss", ["ce", "triplet"])
def test_a_cpu_times_the_step_of_each_task(loss):
    (config,) = planned(*TINY, f"loss={loss}")
    assert hours.Stopwatch(Runtime(torch.device("cpu")), "a CPU", graphed_losses=[]).seconds(config) > 0


def test_only_a_loss_whose_graph_failed_is_timed_without_one(monkeypatch):
    monkeypatch.setattr(hours.Stopwatch, "_timed", lambda _, config, steps, warm_up, graph: graph)
    stopwatch = hours.Stopwatch(Runtime(torch.device("cuda", 0)), "a GPU", graphed_losses=["ce"])
    assert [stopwatch.seconds(config) for config in planned("loss=ce,svm")] == [True, False]


def test_each_choice_is_timed_as_it_would_run(composer, monkeypatch):
    seen, gpu = [], Runtime(torch.device("cuda", 0), "bf16")
    monkeypatch.setattr("seqdraw.engine.hardware.device_name", lambda _: "a GPU")

    def timed(stopwatch, config, steps, warm_up, graph):
        seen.append((stopwatch.runtime.precision, stopwatch.runtime.compile, graph, config.loss["backend"]))
        return 1

    monkeypatch.setattr(hours.Stopwatch, "_timed", timed)
    for point in choices.alternatives(gpu):
        choices.steps_a_second(composer, point, gpu, ["wswr"])
    assert seen == [("fp16", False, True, "auto"), ("bf16", True, True, "auto"), ("bf16", False, True, "triton")]
