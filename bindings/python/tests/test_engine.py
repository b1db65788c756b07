"""Settings, tuning, threads and processes, and the command."""

import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gemm_tune
import numpy as np
import pytest

COMMAND = [sys.executable, "-m", "gemm_tune"]


def test_devices_are_those_of_the_command(sandbox):
    listed = [
        gemm_tune.Device(row["index"], row["name"], row["type"])
        for row in json.loads(sandbox.run(*COMMAND, "devices", "--json"))
    ]
    assert gemm_tune.devices() == listed and gemm_tune.Engine(0).device == listed[0]
    assert sandbox.run(*COMMAND, "--version") == f"gemm-tune {gemm_tune.__version__}\n"


def test_settings_reach_the_engine(tmp_path):
    a = np.ones((8, 8), np.float32)
    choice = gemm_tune.Engine(pin="float4-vec", precision="tf32", cache=tmp_path / "kernels").explain(a, a.T)
    assert (choice.problem, choice.backend, choice.source) == ("gemm 8x8x8:nt precision=tf32", "opencl", "pinned")
    assert choice.config in str(choice) and any((tmp_path / "kernels").iterdir())
    assert gemm_tune.Engine(0, tune_on_first_use=600).explain(a, a).source == "tuned"
    assert gemm_tune.Engine(pin="host").explain(a, a).backend == "host"


def test_bad_settings_are_ordinary_exceptions(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database")
    for kind, cause, call in [
        (ValueError, "there is no device 99", lambda: gemm_tune.Engine(99)),
        (ValueError, "there is no device -1", lambda: gemm_tune.Engine(-1)),
        (ValueError, "ieee, split or tf32", lambda: gemm_tune.Engine(precision="half")),
        (ValueError, "nonsense", lambda: gemm_tune.Engine(pin="nonsense")),
        (ValueError, "tune_on_first_use is nan", lambda: gemm_tune.Engine(tune_on_first_use=float("nan"))),
        (ValueError, "budget is 0", lambda: gemm_tune.Engine(0).tune(shapes="8", budget=0)),
        (ValueError, "'0' for '--max-configs", lambda: gemm_tune.Engine(0).tune(shapes="8", max_configs=0)),
        (ValueError, "4o96", lambda: gemm_tune.Engine(0).tune(shapes="4o96")),
        (TypeError, "both `a` and `b`", lambda: gemm_tune.Engine(0).tune("1024")),
        (RuntimeError, "no device to tune", lambda: gemm_tune.Engine(pin="host").tune(shapes="8")),
        (RuntimeError, "pinned to the host", lambda: gemm_tune.Engine(pin="host").zeros(4)),
        (RuntimeError, "not a SQLite", lambda: gemm_tune.Engine(0, database=tmp_path / "notes.txt").tune(shapes="8")),
    ]:
        with pytest.raises(kind, match=cause):
            call()


def test_tuning_takes_effect_at_once_and_keeps_device_arrays(tmp_path, monkeypatch):
    (tmp_path / "gemm_tune.py").write_text("raise SystemExit('the working folder was searched')")
    monkeypatch.chdir(tmp_path)
    engine = gemm_tune.Engine(0, database="own.db")
    a, b = engine.upload(np.ones((24, 56))), engine.upload(np.ones((40, 56))).T
    assert engine.explain(a, b).source != "tuned"
    [row] = engine.tune(a, b, budget=600, max_configs=1)
    choice = engine.explain(a, b)
    assert (choice.problem, choice.config, choice.source) == (row["problem"], row["config"], "tuned")
    assert row["trials"] == 2  # One config, in the search and in the final round.
    assert ((a @ b).numpy() == 56).all() and (tmp_path / "own.db").exists()

    a.T @ a
    assert engine.tune(shapes=[], budget=np.int64(1)) == []
    assert [row["problem"] for row in engine.tune(budget=600, max_configs=2)] == ["gemm 56x56x24:tn dtype=f64"]
    assert engine.tune() == []


def test_threads_share_an_engine():
    engine = gemm_tune.Engine(0)

    def is_right(side):
        a = np.arange(side * 8.0).reshape(side, 8)
        return all((engine.matmul(a, a.T, alpha=alpha) == alpha * a @ a.T).all() for alpha in range(20))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(8, 72, 8)))


@pytest.mark.parametrize("settings", [{"device": 0}, {"pin": "host"}])
def test_a_call_releases_the_gil(settings):
    """With no forced switches, another thread can only run if something lets go."""
    engine, a, is_calling, seen = gemm_tune.Engine(**settings), np.ones((1, 500, 500)), [], threading.Event()
    out, interval = np.empty_like(a), sys.getswitchinterval()

    def watch():
        while not seen.wait(0.001):
            if is_calling:
                seen.set()

    watcher = threading.Thread(target=watch, daemon=True)
    sys.setswitchinterval(1000)
    try:
        watcher.start()
        is_calling.append(True)
        for _ in range(200):
            if not seen.is_set():
                engine._native.gemm("f64", (1, 0), a, a, out, None)
        assert seen.is_set()
    finally:
        seen.set()
        sys.setswitchinterval(interval)


def test_a_forked_child_uses_the_host_or_says_why_not(sandbox):
    program = """
import gemm_tune, numpy as np, os, pytest, signal
a, engine = np.ones((200, 200)), gemm_tune.Engine(0)
on_a = engine.upload(a) @ gemm_tune.matmul(a, a)
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
else:
    signal.alarm(100)
    assert (gemm_tune.matmul(a, a) == 200).all()
    for call in [on_a.numpy, engine.finish, lambda: engine.matmul(a, a), lambda: gemm_tune.Engine(0)]:
        with pytest.raises(RuntimeError, match="forked"):
            call()
"""
    sandbox.run(sys.executable, "-c", program)


def test_with_no_opencl_it_multiplies_on_the_host(sandbox):
    program = "import gemm_tune; print(gemm_tune.matmul([1.0, 2.0], [3.0, 4.0])); gemm_tune.Engine().tune()"
    ended = sandbox.attempt(sys.executable, "-c", program, OCL_ICD_VENDORS=sandbox.folder)
    assert ended.stdout == "11.0\n" and "RuntimeError: no OpenCL platform was found. Install" in ended.stderr


def test_the_command_fails_and_is_interrupted_as_the_compiled_one_is(sandbox):
    assert sandbox.attempt(*COMMAND, "sweep", "--nonsense").returncode == 2
    assert sandbox.attempt(*COMMAND, "sweep", "--device=99").returncode == 1
    with subprocess.Popen([*COMMAND, "sweep", "--budget=10m"], stderr=subprocess.PIPE, text=True) as sweep:
        assert sweep.stderr.readline().startswith("Tuning")
        assert "numpy" not in Path(f"/proc/{sweep.pid}/maps").read_text()
        sweep.send_signal(signal.SIGINT)
        assert sweep.wait(120) == -signal.SIGINT


def test_one_build_serves_other_pythons_and_numpy_1(sandbox):
    (sandbox.folder / "gemm_tune").symlink_to(Path(gemm_tune.__file__).parent)
    program = "import gemm_tune; a = gemm_tune.Engine(0).upload([[1.0] * 3] * 2); print((a @ a.T).numpy().sum())"
    assert sandbox.run(sandbox.debian_python, "-c", program) == "12.0\n"


def test_the_stubs_match_the_module_and_reach_users(sandbox):
    sandbox.run(sys.executable, "-m", "mypy.stubtest", "gemm_tune._native")
    program = "import gemm_tune\nengine = gemm_tune.Engine()\nreveal_type(engine.matmul(engine.zeros(3), [1.0]))"
    assert '"gemm_tune._array.DeviceArray"' in sandbox.run(sys.executable, "-m", "mypy", "--strict", "-c", program)


@pytest.mark.parametrize("guide", ["guides/python.md", "guides/quantized.md", "reference/arrays.md"])
def test_the_manuals_examples_run(sandbox, guide):
    blocks = (Path(__file__).parents[3] / "docs" / guide).read_text().split("```python\n")[1:]
    assert blocks
    sandbox.run(sys.executable, "-c", "\n".join(block.split("```")[0] for block in blocks))
