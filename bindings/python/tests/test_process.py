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
statuses = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
assert not any(statuses), statuses
""",
        PYTHONWARNINGS="ignore",
    )


def test_a_first_call_during_a_fork_leaves_the_child_no_lock(run):
    """Another library's handler can hold up a fork for as long as it likes. OpenBLAS's waits for its threads."""
    run(
        """
import ctypes, pathlib, time

a = np.ones((300, 300), np.float16)
first = threading.Thread(target=lambda: gemm_tune.matmul(a, a))

@ctypes.CFUNCTYPE(None)
def before_fork():
    if not first.ident:
        first.start()
        while "libOpenCL" not in pathlib.Path("/proc/self/maps").read_text():
            time.sleep(0.001)

gemm_tune.matmul(np.ones(1), np.ones(1))
ctypes.CDLL(None)["__register_atfork"](before_fork, None, None, None)
if not (child := os.fork()):
    signal.alarm(30)
    os._exit(0 if (gemm_tune.matmul(a, a) == 300).all() else 1)
status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
first.join()
assert status == 0, status
""",
        PYTHONWARNINGS="ignore",
    )


def test_no_call_sets_up_one_of_pyo3s_statics(sandbox):
    """Each is set up under a lock, with the GIL released, so a fork could leave its child with that lock."""
    program = """
import ctypes, ml_dtypes, pathlib, pytest, re, subprocess

library = gemm_tune._native.__file__
maps = pathlib.Path("/proc/self/maps").read_text().splitlines()
base = int(next(line for line in maps if line.endswith(library)).split("-")[0], 16)
symbols = subprocess.check_output(["nm", "--demangle", "--print-size", library], text=True)
statics = re.findall(r"(?m)^(\\w+) (\\w+) [bd] ((?!.*internal::state).*(?:pyo3|numpy).*)", symbols)
read = lambda: {(name, at, ctypes.string_at(base + int(at, 16), int(size, 16))) for at, size, name in statics}

engine = gemm_tune.Engine(0, tune_on_first_use=1)
engine.zeros(1, ml_dtypes.bfloat16)
before, engine, a = read(), gemm_tune.Engine(0), np.ones((2, 32), "f")
gemm_tune.matmul(a.astype(ml_dtypes.bfloat16), a.T.astype(ml_dtypes.bfloat16))
engine.matmul(a, a.T, alpha=2.0, bias=a[0, :2])
engine.map("2 * a", a=a)
engine.upload_quantized(np.zeros(34, np.uint8), "q8_0", (1, 32))
pytest.raises(TypeError, gemm_tune.Engine, 0, note_wanted="no")
assert len(statics) > 10 and read() == before, read() - before
"""
    sandbox.run(sys.executable, "-c", START + program)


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
