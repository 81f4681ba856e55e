"""Sends a written report to Weights & Biases, as one run."""

from pathlib import Path
from typing import Any

from seqdraw.report.build import Report
from seqdraw.report.formats import cell_frame, verdict_frame


def publish(wandb: Any, report: Report, files: list[Path], **options: Any) -> str:
    """`options` are those of `wandb.init`. Returns the run's address, or its folder if offline."""
    run = wandb.init(name="report", job_type="report", dir=files[0].parent, reinit="create_new", **options)
    media = {"page": wandb.Html(files[0].read_text(encoding="utf-8"), inject=False)}
    frames = {one.experiment.file: cell_frame(one.pivots_with_runs) for one in report.sections if one.pivots_with_runs}
    for name, frame in ({"claims": verdict_frame(report.verdicts)} | frames).items():
        media[name] = wandb.Table(dataframe=frame.astype(object).where(frame.notna(), None))
    run.log(media | {path.stem: wandb.Image(str(path)) for path in files if path.suffix == ".png"})
    artifact = wandb.Artifact("report", type="report")
    for path in files:
        artifact.add_file(str(path))
    run.log_artifact(artifact)
    place = str(Path(run.dir).parent if run.offline else run.url)
    run.finish()
    return place
