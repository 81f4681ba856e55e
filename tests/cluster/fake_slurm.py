"""Stands in for sbatch, srun, scontrol and squeue. It runs the real batch script, at once, and can requeue it.

A job's state is in the file STATE/ID, and the process id of each task in STATE/ID.RANK.pid.
"""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

STATE = Path(os.environ["FAKE_SLURM"])


def write(name, text):
    (partial := STATE / f".{name}.{os.getpid()}").write_text(text)
    partial.replace(STATE / name)


def sbatch(script):
    text = Path(script).read_text()
    write("script", text)
    if (STATE / "refuse").exists():
        sys.exit("sbatch: error: invalid account")
    number = str(len(list(STATE.glob("submission*"))) + 1)
    write(f"submission{number}", text)
    flags = dict(re.findall(r"#SBATCH --([\w-]+)=(.*)", text))
    indices = range(int(re.match(r"0-(\d+)", flags["array"])[1]) + 1) if "array" in flags else [None]
    for index in indices:
        job = number if index is None else f"{number}_{index}"
        environment = {"SLURM_JOB_ID": job, "SLURM_NTASKS": flags["ntasks-per-node"]}
        environment |= {} if index is None else {"SLURM_ARRAY_JOB_ID": number, "SLURM_ARRAY_TASK_ID": str(index)}
        write(job, "RUNNING 0")
        with (STATE / f"{job}.log").open("w") as log:
            command = [sys.executable, "-IS", __file__, "node", job, STATE / f"submission{number}"]
            node = subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log, process_group=0)
        write(f"{job}.group", str(node.pid))
    print(f"Submitted batch job {number}")


def node(job, script):
    for requeues in range(10):
        write(job, f"RUNNING {requeues}")
        status = subprocess.call(["bash", script])
        if not (STATE / f"{job}.requeue").exists():
            return write(job, f"{'FAILED' if status else 'COMPLETED'} {requeues}")
        (STATE / f"{job}.requeue").unlink()


def srun(*arguments):
    command = arguments[arguments.index("-m") - 2 :]
    tasks = []
    for rank in range(int(os.environ["SLURM_NTASKS"])):
        tasks.append(subprocess.Popen(command, env=os.environ | {"SLURM_PROCID": str(rank)}))
        write(f"{os.environ['SLURM_JOB_ID']}.{rank}.pid", str(tasks[-1].pid))
    while None in (statuses := [task.poll() for task in tasks]):
        if any(statuses) and os.environ.get("SLURM_KILL_BAD_EXIT"):
            for task in tasks:
                task.send_signal(signal.SIGKILL)
        time.sleep(0.02)
    sys.exit(any(statuses))


def scontrol(action, job):
    (STATE / f"{job}.requeue").touch()
    with (STATE / "requeues").open("a") as file:
        print(time.monotonic(), file=file)


def squeue(*arguments):
    if (STATE / "silent").exists():
        sys.exit("squeue: error: Unable to contact slurm controller")
    for path in STATE.glob("[0-9]*"):
        if not path.suffix:
            print(path.name, path.read_text())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
