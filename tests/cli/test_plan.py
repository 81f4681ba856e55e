"""What a command line composes, against the papers' recipes."""

import pytest

from tests.running import TINY, only_run, planned, python, result_of, train
from tests.tiers import slow_after


def assert_cifar_recipe(config):
    assert (config.model["name"], config.model["weights"], config.dataset.image_size) == ("resnet18", None, 32)
    assert config.optimizer == {
        "_target_": "torch.optim.SGD",
        "name": "sgd",
        "momentum": 0.9,
        "lr": 0.1,
        "weight_decay": 1e-3,
        "decay_norms_and_biases": True,
    }
    assert (config.trainer.epochs, config.trainer.batch_size, config.dataset.fraction) == (200, 128, 1)
    assert (config.dataset.val_fraction, config.noise.kind, config.protocol) == (0, "superclass", "paper")


def assert_imagenet_recipe(config):
    assert (config.model["name"], config.model["weights"], config.dataset.image_size) == ("resnet50", None, 224)
    assert (config.optimizer["lr"], config.optimizer["momentum"], config.optimizer["weight_decay"]) == (0.1, 0.9, 1e-4)
    assert (config.trainer.epochs, config.trainer.batch_size, config.dataset.square_test_resize) == (90, 256, True)
    assert config.loss.get("tau", 0.1) == 0.1 and config.protocol == "paper"


def assert_retrieval_recipe(config, epochs=40):
    cars, sop = config.dataset.name == "cars", config.dataset.name == "sop"
    assert (config.model["name"], config.model["weights"], config.dataset.image_size) == ("resnet50", "tv_in1k", 224)
    adam = {"_target_": "torch.optim.Adam", "name": "adam", "lr": 1e-5, "weight_decay": 4e-4}
    assert config.optimizer == adam | {"decay_norms_and_biases": True}
    assert (config.trainer.epochs, config.trainer.batch_size, config.task["dimensions"]) == (epochs, 112, 128)
    assert (config.dataset.val_fraction, config.dataset.val_whole_classes) == (0.15, sop)
    assert config.task["images_per_class"] == (4 if cars else 2) and config.protocol == "paper"
    assert config.task["recall_ks"] == ([1, 10, 100] if sop else [1, 2, 4, 8])
    assert config.loss["reduction"] == ("mean" if config.loss["name"] == "margin" else "sum")
    assert not config.sampler["name"].startswith("asr") or config.sampler["interval"] == (60 if sop else 30)


def test_the_defaults_are_the_papers():
    (config,) = planned()
    assert_cifar_recipe(config)
    assert [config.loss[key] for key in ("name", "k", "m", "reward", "baseline")] == [
        "wswr",
        5,
        100,
        "learnable",
        "paper",
    ]
    (config,) = planned("dataset=cub")
    assert (config.loss["name"], config.sampler["name"], config.sampler["init"]) == ("triplet", "asr_ppo", "normal_low")


@pytest.mark.integration
@pytest.mark.parametrize(
    ("experiment", "count", "check"),
    slow_after(
        1,
        [
            ("wswr_table3", 7 * 3, assert_cifar_recipe),
            ("wswr_table1", 7 * 11 * 3, assert_cifar_recipe),
            ("wswr_table2", 11 * 3, assert_cifar_recipe),
            ("wswr_table4", 5 * 5, assert_imagenet_recipe),
            ("asr_table2", 2 * 6 * 3, assert_retrieval_recipe),
            ("asr_table3", 3 * 8 * 3, assert_retrieval_recipe),
            ("asr_table4", 3, lambda config: assert_retrieval_recipe(config, 150)),
        ],
    ),
)
def test_an_experiment_is_its_tables_runs(experiment, count, check):
    configs = planned(f"experiment={experiment}")
    assert len(configs) == count
    for config in configs:
        check(config)
        assert config.loss.get("k", 5) == (50 if experiment == "wswr_table3" else 5)
    protocol = "laptop" if check is assert_cifar_recipe else "reduced"
    smaller = planned(f"experiment={experiment}", f"protocol={protocol}", "seed=0")
    assert len(smaller) == sum(config.seed == 0 for config in configs)
    assert {config.protocol for config in smaller} == {protocol}


def test_a_typed_key_replaces_an_axis_where_it_applies():
    assert [c.loss.get("m") for c in planned("experiment=wswr_table2", "seed=0", "loss.m=7")] == [None] * 6 + [7]
    assert [c.loss["name"] for c in planned("experiment=wswr_table2", "seed=0", "loss=ce")] == ["ce"]
    assert [c.noise.rate for c in planned("+experiment=wswr_table1", "seed=0", "loss=ce", "noise=none,0.25")] == [
        0,
        0.25,
    ]


@pytest.mark.parametrize(
    ("overrides", "rates"),
    [
        ("noise=0.5", [0.5]),
        ("noise=1", [1]),
        ("noise=.25", [0.25]),
        ("noise=1e-1", [0.1]),
        ("noise.rate=0.3", [0.3]),
        ("noise=0,0.0,none,0.5", [0, 0.5]),
        ("noise=range(0,1.05,0.1)", [step / 10 for step in range(11)]),
    ],
)
def test_noise_takes_numbers(overrides, rates):
    assert [config.noise.rate for config in planned(overrides)] == rates


def test_the_loss_decides_the_task_and_nothing_stale_comes_along():
    assert planned("dataset=cub", "model=small_cnn")[0].model["weights"] is None
    assert planned("dataset=cub", "model=small_cnn", "protocol=reduced")[0].model["weights"] is None
    assert planned("dataset=cub", "model=resnet18")[0].model["weights"] == "a1_in1k"
    assert planned("dataset=cub", "model.weights=null", "optimizer.lr=1")[0].optimizer["lr"] == 1
    assert planned("dataset=cifar100", "loss=triplet")[0].task["name"] == "retrieval"
    assert planned("noise=symmetric", "noise=0.2")[0].noise.kind == "symmetric"


@pytest.mark.parametrize(
    ("overrides", "protocol"),
    [
        ("loss=wswr_exact noise=0.3 seed=4", "paper"),
        ("trainer.epochs=20", "custom"),
        ("noise=symmetric", "custom"),
        ("loss.baseline=none", "custom"),
        ("dataset.val_fraction=0.1", "custom"),
        ("dataset=demo", "custom"),
        ("schedule=cosine", "custom"),
        ("augment=mixup", "custom"),
        ("loss.temperature=2", "custom"),
        ("dataset=cub sampler.ppo=replay", "custom"),
        ("protocol=features loss=triplet", "features"),
        ("loss=triplet", "custom"),
        ("protocol=laptop trainer.epochs=3", "laptop"),
    ],
)
def test_only_the_papers_recipe_is_called_paper(overrides, protocol):
    assert planned(*overrides.split())[0].protocol == protocol


@pytest.mark.parametrize(
    ("overrides", "fix"),
    [
        ("trainer.epoch=3", "Did you mean trainer.epochs?"),
        ("los=ce", "Did you mean loss?"),
        ("loss=wsrw", "wswr_exact"),
        ("loss=ce loss.m=3", "loss=ce has no key loss.m"),
        ("+loss.mm=3", "Use its keys"),
        ("+schedule.kind=cosine", "schedule=step has no key schedule.kind"),
        ("+trainer.mixup=0.2", "There is no key trainer.mixup"),
        ("+mixup=0.2", "There is no key mixup"),
        ("+dataset.colour=red", "dataset=cifar100 has no key dataset.colour"),
        ("+task.depth=2", "task=classification has no key task.depth"),
        ("dataset=demo model=resnet18 +model.depht=2", "has no key model.depht"),
        ("+augment.shear=2", "There is no key augment.shear"),
        ("+tuned.sgd.rate=2", "No option reads tuned.sgd.rate"),
        ("+tuned.step.milestone=[1]", "No option reads tuned.step.milestone"),
        ("dataset=demo model=resnet18 +model.checkpoint_path=a.pt", "model.weights names the weights"),
        ("protocol=laptop model.weights=null", "Set model.weights"),
        ("trainer.ema=1", "between 0 and 1"),
        ("noise=0.5 noise.validation=true", "needs validation images"),
        ("trainer.monitor=top1 trainer.patience=2 dataset.val_fraction=0.1", "Use val_top1"),
        ("dataset=demo loss=supcon +loss.temperatur=1", "'temperatur'"),
        ("-m loss=ce,svm loss.m=3", "loss=ce has no key loss.m"),
        ("protocol=small", "features, laptop, paper, reduced"),
        ("dataset.image_size=100000", "dataset.image_size=100000 is past the limit"),
        ("loss.m=1000000000", "loss.m=1000000000"),
        ("-m seed=range(1000000000)", "Give seed fewer values"),
        ("-m seed=shuffle(range(0,1000000000))", "Give seed fewer values"),
        ("-m seed=range(200) noise=range(0,1,0.01)", "more than 10,000 runs"),
        ("schedule.warmup=300", "schedule.warmup=300 is out of range"),
        ("trainer.graph=yes", "auto, true, false"),
        ("trainer.patience=2", "needs validation images"),
        ("objective=val_top1", "needs validation images"),
        ("runs_per_gpu=2", "hydra/launcher=local_gpus"),
        ("model=small_cnn model.frozen=true", "Set model.weights"),
        ("model.head_width=8", "Add model.frozen=true"),
        ("protocol=laptop augment=strong", "embeds each image once"),
        ("protocol=features", "Use protocol=laptop"),
        ("experiment=wswr_table1 protocol=reduced", "Use protocol=laptop"),
        ("dataset=cub augment=mixup", "mixes labels"),
        ("noise=1.5", "from 0 up to 1"),
        ("noise=nan", "from 0 up to 1"),
        ("noise=half", "or a number from 0 to 1"),
        ("-m noise=0.5,1.5", "from 0 up to 1"),
        ("noise=0,0.5", "Add -m"),
        ("loss.k=100", "Use loss.k=99 or less"),
        ("loss.k=five", "loss.k='five' is not allowed"),
        ("loss=wswr_exact loss.p_k=[1,1,1,1,1]", "sum to 1"),
        ("loss=wswr_bounded loss.k=50", "Change p_k or k"),
        ("trainer.epochs=many", "trainer.epochs=many does not fit"),
        ("trainer.epochs=0", "1 or more"),
        ("optimizer.lr=fast", "optimizer.lr='fast'"),
        ("dataset.fraction=0", "above 0"),
        ("loss=ce sampler=semihard", "use loss=triplet"),
        ("dataset=imagenet noise=0.5", "Use noise=symmetric noise.rate=0.5"),
        ("dataset=cub loss=ce", "Use a loss for retrieval"),
        ("dataset=cub dataset.val_fraction=0", "needs validation images"),
        ("dataset=cub sampler.init=low", "normal_low"),
        ("experiment=table1", "wswr_table1"),
        ("model=timm", "Set model.name"),
        ("epochs", "key=value"),
        ("dataset=demo out_dir=/dev/null/runs", "Set out_dir to a place that you can write to"),
        ("dataset=cub", "Put CUB_200_2011.tgz"),
        ("loss=ce", "Downloading it failed too"),
        ("dataset=demo trainer.device=tpu", "Use auto"),
        ("dataset=demo model=timm model.name=resnet81", "resnet18"),
        ("dataset=demo model=resnet18 model.weights=imagenet", "a1_in1k"),
        ("dataset=demo model.weights=absent.pt", "no weights file"),
    ],
)
def test_a_bad_command_gets_one_line_with_the_fix_and_no_run(tmp_path, capsys, overrides, fix):
    assert train(tmp_path / "runs", f"data_dir={tmp_path}/none", *overrides.split()) in (1, 2)
    (line,) = capsys.readouterr().err.splitlines()
    assert fix in line
    assert not list(tmp_path.glob("runs/*"))


@pytest.mark.parametrize(
    ("overrides", "rate", "decay"),
    [
        ("optimizer=adam", 1e-3, 0),
        ("dataset=imagenet optimizer=adamw", 1e-3, 0.05),
        ("dataset=imagenet optimizer=sgd", 0.1, 1e-4),
        ("dataset=cub optimizer=adam", 1e-5, 4e-4),
    ],
)
def test_an_optimiser_has_its_own_rate_unless_the_recipe_tunes_that_one(overrides, rate, decay):
    optimizer = planned(*overrides.split())[0].optimizer
    assert (optimizer["lr"], optimizer["weight_decay"]) == (rate, decay)


def test_a_table_trains_like_folders_and_its_keys_stay_text():
    table, folder = planned("dataset=table,folder", "dataset.train=007", "dataset.label_column=Art der Blüte")
    assert (table.optimizer, table.schedule, table.trainer) == (folder.optimizer, folder.schedule, folder.trainer)
    assert (table.dataset.arguments["train"], table.dataset.arguments["label_column"]) == ("007", "Art der Blüte")
    assert planned("dataset=folder", "dataset.train=[a,b]")[0].dataset.arguments["train"] == ["a", "b"]


def test_pretrained_weights_bring_their_own_normalisation_unless_one_is_typed():
    vit = ["dataset=folder", "model=timm", "model.name=vit_tiny_patch16_224"]
    assert planned(*vit)[0].dataset.mean == [0.485, 0.456, 0.406]
    assert planned(*vit, "model.weights=default")[0].dataset.mean == [0.5] * 3
    (config,) = planned(*vit, "recipe=finetune", "dataset.mean=[0.1,0.2,0.3]")
    assert (config.dataset.mean, config.dataset.std, config.optimizer["name"]) == ([0.1, 0.2, 0.3], [0.5] * 3, "adamw")
    for command in ("recipe=finetune", "protocol=laptop", "protocol=features loss=triplet"):
        assert planned(*command.split())[0].dataset.std == [0.229, 0.224, 0.225]


def test_a_dry_run_lists_what_is_done_and_what_is_left(tmp_path, capsys):
    train(tmp_path, *TINY)
    capsys.readouterr()
    assert train(tmp_path, "-m", *TINY, "loss=wswr,triplet", "--dry-run") == 0
    done, waiting, total = capsys.readouterr().out.splitlines()
    assert only_run(tmp_path).name in done and "done, finished" in done and "10 of 10 steps left" in waiting
    assert total == "2 runs: 1 done, 1 to do, with 10 steps left."


def test_odd_paths_and_a_users_own_loss(tmp_path, monkeypatch):
    (tmp_path / "loss").mkdir()
    (tmp_path / "loss" / "smooth.yaml").write_text(
        "_target_: torch.nn.CrossEntropyLoss\nname: smooth\nlabel_smoothing: 0.1\n"
    )
    out_dir = tmp_path / "résultats (1), it's"
    assert train(out_dir, "--config-dir", tmp_path, *TINY, "loss=smooth") == 0
    assert result_of(only_run(out_dir))["status"] == "finished"


@pytest.mark.integration
def test_hydras_own_flags_work():
    code = "from seqdraw.cli.train import main; main(['noise=0.5', '--cfg', 'job']); main(['--help'])"
    printed = python(code)
    assert "rate: 0.5" in printed and "lr: 0.1\n" in printed and "loss: bitonic, ce" in printed


@pytest.mark.integration
@pytest.mark.parametrize("words", ["--help", "--cfg job protocol=laptop", "trainer.epoch=3", "-m seed=0,1 los=ce"])
def test_an_answer_that_needs_no_training_does_not_wait_for_torch(words):
    code = f"""
import contextlib, sys
from seqdraw.cli.train import main
with contextlib.suppress(SystemExit):
    main({words.split()})
print("torch" in sys.modules)"""
    assert python(code).endswith("False\n")


def test_runs_that_cannot_start_are_counted_apart_and_fail_a_dry_run(tmp_path, capsys):
    assert train(tmp_path, "-m", "dataset=demo,cub", f"data_dir={tmp_path}", "dry_run=true") == 1
    total = capsys.readouterr().out.splitlines()[-1]
    assert total.startswith("2 runs: 0 done, 1 to do") and total.endswith("1 cannot start.")
