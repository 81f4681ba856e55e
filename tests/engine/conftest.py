import pytest

from seqdraw.engine.trainer import Trainer


@pytest.fixture
def at_step(monkeypatch):
    """Runs an action once, after a given step."""

    def arrange(step, action):
        original, pending = Trainer.train_step, [action]

        def train_step(trainer, batch):
            original(trainer, batch)
            if trainer.step == step and pending:
                pending.pop()(trainer)

        monkeypatch.setattr(Trainer, "train_step", train_step)

    return arrange
