"""Sends a written report to Weights & Biases, as one run."""

from pathlib import Path
from typing import Any

import wandb

from seqdraw.report.build import Report
from seqdraw.report.formats import Record, claim_records, table_records


def publish(report: Report, files: list[Path], project: str, entity: str | None, online: bool) -> str:
    """Returns the run's address, or its folder if offline."""
    page = files[0]
    with wandb.init(
        project=project,
        entity=entity,
        name="report",
        job_type="report",
        dir=page.parent,
        mode="online" if online else "offline",
        reinit="create_new",
        settings=wandb.Settings(silent=True, console="off", init_timeout=30),
    ) as run:
        media: dict[str, Any] = {"page": wandb.Html(page.read_text(encoding="utf-8"), inject=False)}
        media["claims"] = _table(claim_records(report.verdicts))
        media |= {table.name: _table(table_records(table)) for table in report.tables}
        for plot in (plot for plots in report.plots.values() for plot in plots):
            media[plot.name] = wandb.Image(str(page.with_name(f"{plot.name}.png")), caption=plot.caption)
        run.log(media)
        artifact = wandb.Artifact("report", type="report")
        for path in files:
            artifact.add_file(str(path))
        run.log_artifact(artifact)
        return str(run.url if online else Path(run.dir).parent)


def _table(records: list[Record]) -> wandb.Table:
    return wandb.Table(columns=list(records[0]), data=[list(record.values()) for record in records])
