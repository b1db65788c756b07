"""The package leaves the process as it found it, and its host calls to NumPy."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

START = "import gemm_tune, numpy as np, os, signal, threading\n"


@pytest.fixture
def run(sandbox):
    """Runs a program with empty caches."""
    caches = {name: sandbox.folder / "cache" for name in ["GEMM_TUNE_CACHE", "POCL_CACHE_DIR"]}
    return lambda program, **variables: sandbox.run(sys.executable, "-c", START + program, **caches, **variables)


@pytest.mark.parametrize("device", ["", "0"])
def test_signal_handlers_still_run(run, device):
    program = """
heard, numbers = [], [signal.SIGUSR1, signal.SIGTERM, signal.SIGHUP]
for number in numbers:
    signal.signal(number, lambda number, _: heard.append(number))
for a in np.ones((4, 4), "f"), np.ones((300, 300)):
    assert (gemm_tune.matmul(a, a) == len(a)).all()
    for number in numbers:
        signal.raise_signal(number)
assert heard == 2 * numbers
"""
    run(program, GEMM_TUNE_DEVICE=device)


def test_with_no_gpu_numpy_answers_and_no_kernel_is_built(sandbox, run):
    run("""
random = np.random.default_rng(1)
for side in 5, 200, 700:
    for dtype in "fdFD":
        a, b = random.uniform(-1, 1, (2, side, side)).astype(dtype)
        for _ in range(2):
            assert (gemm_tune.matmul(a, b.T) == a @ b.T).all()
""")
    assert not list((sandbox.folder / "cache").rglob("*.*")) and not sandbox.wanted()


def test_a_fork_during_the_first_call_leaves_the_child_no_lock(run):
    run(
        """
a = np.ones((300, 300), np.float16)
first = threading.Thread(target=lambda: gemm_tune.matmul(a, a))
first.start()
children = []
while len(children) < 40 and (first.is_alive() or not children):
    if not (child := os.fork()):
        signal.alarm(100)
        os._exit(0 if (gemm_tune.matmul(a, a) == 300).all() else 1)
    children.append(child)
    first.join(0.01)
assert all(os.waitpid(child, 0)[1] == 0 for child in children)
""",
        PYTHONWARNINGS="ignore",
    )


def processes_in(folder):
    def has_it(process):
        try:
            return f"TMPDIR={folder}\0".encode() in (process / "environ").read_bytes()
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if has_it(process)]


def wait_until(happened):
    deadline = time.monotonic() + 120
    while not happened():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_of_a_sweep_outlives_the_program(sandbox, ending):
    with subprocess.Popen(
        [sys.executable, "-c", f"{START}gemm_tune.Engine(0).tune(shapes='512', budget=600)"]
    ) as program:
        wait_until(lambda: len(processes_in(sandbox.folder)) >= 3)
        program.send_signal(ending)
    wait_until(lambda: not processes_in(sandbox.folder))
