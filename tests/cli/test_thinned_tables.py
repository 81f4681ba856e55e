"""Which runs of an experiment are scored less often."""

import pytest

from seqdraw.engine.scoring import is_scored
from seqdraw.runs.name import identity, run_name
from tests.running import planned


def scorings(config):
    return sum(is_scored(config.trainer, epoch) for epoch in range(1, config.trainer.epochs + 1))


@pytest.mark.parametrize(
    ("experiment", "plain", "count"),
    [
        ("wswr_table1", "loss=ce noise=0.5", 10),
        ("wswr_table1", "loss=ce noise=0.5 trainer.eval_every=1", 200),
        ("wswr_table1", "loss=ce noise=0.5 dataset.val_fraction=0.1 trainer.patience=5", 200),
        ("wswr_table1", "loss=ce noise=0.5 protocol=laptop", 1),
        ("wswr_table4", "loss=ce dataset=imagenet dataset.fraction=0.05", 10),
        ("asr_table3", "dataset=sop loss=triplet sampler=asr_ppo", 10),
        ("asr_table3", "dataset=cub loss=triplet sampler=asr_ppo", 40),
        ("asr_table4", "dataset=cub trainer.epochs=150", 150),
    ],
)
def test_a_tables_run_is_the_plain_commands_however_often_it_is_scored(experiment, plain, count):
    (tabled,), (typed,) = planned(f"experiment={experiment}", "seed=0", *plain.split()), planned(*plain.split())
    assert scorings(tabled) == count
    assert (run_name(identity(tabled, "data")), tabled.protocol) == (run_name(identity(typed, "data")), typed.protocol)


@pytest.mark.slow
@pytest.mark.parametrize("typed", ["", "dataset=cub", "protocol=features"])
def test_the_runs_that_table_3_shares_with_table_2_keep_their_curves(typed):
    with_curves, last_only = (
        {run_name(identity(config, "data")): scorings(config) for config in planned(name, "seed=0", *typed.split())}
        for name in ("experiment=asr_table2", "experiment=asr_table3")
    )
    shared = with_curves.keys() & last_only.keys()
    assert shared and all(with_curves[name] == last_only[name] for name in shared)
