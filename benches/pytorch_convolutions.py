"""Compares the convolutions of `gemm-tune bench --against cudnn --json` with PyTorch, which calls cuDNN another way.

Usage: python benches/pytorch_convolutions.py RESULTS.json...

Each problem is timed as back-to-back calls, and as a replay of a CUDA graph, which leaves out the host's cost.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

CALLS = 40
ROUNDS = 5
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "f64": torch.float64}


def convolution(problem: str) -> Callable[[], object]:
    """The call that a problem's text stands for, on inputs that are uniform in [-1, 1)."""
    _, shapes, *fields = problem.split()
    settings = dict(field.split("=") for field in fields if "=" in field)
    images, (filters, *taps) = ([int(size) for size in shape.split("x")] for shape in shapes.split(":"))
    stride, padding, dilation = (
        [int(size) for size in settings.get(name, default).split("x")]
        for name, default in [("stride", "1"), ("pad", "0"), ("dilation", "1")]
    )
    groups, dtype = int(settings.get("groups", "1")), DTYPES[settings.get("dtype", "f32")]
    call, last = (torch.conv2d, torch.channels_last) if len(taps) == 2 else (torch.conv3d, torch.channels_last_3d)
    layout = last if "channels_last" in fields else torch.contiguous_format
    x, w = (
        torch.empty(shape, dtype=dtype, device="cuda", memory_format=layout).uniform_(-1, 1)
        for shape in (images, [filters, images[1] // groups, *taps])
    )
    return lambda: call(x, w, None, stride, padding, dilation, groups)


def seconds_per_call(burst: Callable[[], object]) -> float:
    """The median of some bursts, after one that warms up."""
    times = []
    for _ in range(1 + ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        burst()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) / CALLS


def measure(problem: str) -> dict[str, float]:
    """PyTorch's seconds per call, called directly and replayed in a CUDA graph."""
    call = convolution(problem)

    def burst() -> None:
        for _ in range(CALLS):
            call()

    called = seconds_per_call(burst)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        burst()
    return {"pytorch": called, "graph": seconds_per_call(graph.replay)}


def main() -> None:
    """Prints the mean and the worst ratio to each peer, and then each problem's seconds."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    for path in sys.argv[1:]:
        rows = json.loads(Path(path).read_text())
        for row in rows:
            row["peers"] |= measure(row["problem"])
            row["peers"]["fastest"] = min(row["peers"].values())
        for peer in dict.fromkeys(name for row in rows for name in row["peers"]):
            ratios = {row["problem"]: row["peers"][peer] / row["seconds"] for row in rows if peer in row["peers"]}
            worst, problem = min((ratio, problem) for problem, ratio in ratios.items())
            print(f"{path}: {statistics.geometric_mean(ratios.values()):.2f} of {peer}; {worst:.2f} on {problem}")
        for row in rows:
            print(json.dumps({"problem": row["problem"], "gemm-tune": row["seconds"], **row["peers"]}))


if __name__ == "__main__":
    main()
