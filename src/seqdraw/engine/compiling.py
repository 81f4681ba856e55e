"""`trainer.compile=auto` compiles a run that is long enough to repay it, if a trial shows that it works."""

import logging
from dataclasses import replace

from seqdraw.engine import graph_trial
from seqdraw.errors import UserError
from seqdraw.runs.locating import Run
from seqdraw.tasks.runtime import Runtime
from seqdraw.tasks.task import make_task

log = logging.getLogger(__name__)
# Compiling takes about a minute, and saves ResNet-18 about a millisecond a step on an H100.
_LEAST_STEPS = 50_000


def where_it_pays(run: Run, runtime: Runtime) -> Runtime:
    """The runtime to train with. The trial is the graph's own, so a run without one is not compiled."""
    config = run.config
    if config.trainer.compile != "auto" or not graph_trial.has_trial(run, runtime) or not _is_long(run):
        return runtime
    compiled = replace(runtime, compile=True)
    failure = graph_trial.remembered_trial(config, compiled)
    if failure:
        log.info("The step is not compiled: %s.", failure)
    return runtime if failure else compiled


def _is_long(run: Run) -> bool:
    try:
        return run.config.trainer.epochs * make_task(run.config).count_steps(run.splits) >= _LEAST_STEPS
    except UserError:  # A task need not know its length before it is set up.
        return False
