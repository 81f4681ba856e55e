"""Through the real W&B client, offline."""

import json
import struct
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record

from seqdraw.engine.tracking import resolve_mode
from tests.running import TINY, only_run, result_of, run_folders, train


@pytest.fixture(autouse=True)
def not_disabled(monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    yield
    wandb.teardown()


def records(offline_run):
    """The file is LevelDB's log format: blocks of 32 KiB, holding chunks with 7-byte headers."""
    content, at, payload = next(offline_run.glob("*.wandb")).read_bytes(), 7, b""
    while at + 7 <= len(content):
        if -at % 32768 and -at % 32768 < 7:
            at += -at % 32768
        _, length, kind = struct.unpack_from("<IHB", content, at)
        payload, at = payload + content[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            yield Record.FromString(payload)
            payload = b""


def of_kind(offline_run, kind):
    return [getattr(record, kind) for record in records(offline_run) if record.WhichOneof("record_type") == kind]


def as_dict(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def offline_runs(folder):
    return sorted(folder.glob("wandb/offline-run-*"))


def test_each_job_of_a_sweep_has_its_own_run_and_a_failed_one_says_so(tmp_path, at_step, capsys):
    at_step(12, lambda trainer: 1 / 0)
    train(tmp_path, "-m", *TINY, "seed=0,1")
    assert capsys.readouterr().out.count("wandb sync") == 2
    wandb.teardown()
    for seed, folder in enumerate(run_folders(tmp_path)):
        (run,) = offline_runs(folder)
        assert as_dict(of_kind(run, "run")[0].config.update)["seed"] == seed
        assert [as_dict(row.item)["epoch"] for row in of_kind(run, "history")] == [1, 2][: seed + 1]
        assert [metric.step_metric for metric in of_kind(run, "metric") if metric.glob_name == "*"] == ["epoch"]
        assert of_kind(run, "exit")[0].exit_code == 1 - seed
    summary = {key: value for update in of_kind(run, "summary") for key, value in as_dict(update.update).items()}
    assert summary["top5"] == result_of(folder)["metrics"]["top5"]


def test_a_resumed_run_keeps_its_id_and_logs_the_policy_and_the_pictures(tmp_path, at_step):
    at_step(7, lambda trainer: 1 / 0)
    for _ in range(2):
        train(tmp_path, *TINY, "loss=triplet")
    wandb.teardown()
    first, second = offline_runs(only_run(tmp_path))
    assert of_kind(first, "run")[0].run_id == of_kind(second, "run")[0].run_id
    logged = {key.split(".")[0] for row in of_kind(second, "history") for key in as_dict(row.item)}
    assert {"asr/reward", "asr/entropy", "asr/histogram", "asr/drawn", "sampling", "reward", "neighbours"} <= logged


@pytest.mark.parametrize("broken", ["wandb.init", "wandb.Run.log"])
def test_a_failure_of_wandb_does_not_stop_training(tmp_path, monkeypatch, capsys, broken):
    monkeypatch.setattr(broken, lambda *arguments, **keywords: 1 / 0)
    assert train(tmp_path, *TINY) == 0
    assert capsys.readouterr().err.count("W&B failed") == 1


def test_online_needs_a_login_and_a_server(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        assert resolve_mode("auto") == resolve_mode("online") == "offline"
        (tmp_path / "netrc").write_text(f"machine 127.0.0.1:{server.server_port} login user password key\n")
        assert (resolve_mode("auto"), resolve_mode("offline")) == ("online", "offline")
        server.shutdown()
    assert resolve_mode("auto") == "offline"
