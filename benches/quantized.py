"""Times quantized weights and 8-bit GEMMs beside cuBLAS, and prints the tables of docs/performance.md.

usage: quantized.py GEMM_TUNE [weights|8-bit|FORMAT,...]

It needs an NVIDIA GPU and PyTorch. Formats such as q4_0,q4_k are timed at one row alone, with f32 activations too.
"""

import functools
import json
import statistics
import subprocess
import sys

import torch
from cublaslt import CublasLt, seconds_in_graph

# n and k of the attention and feed-forward weights of Llama 3 8B and 70B.
LAYERS = [(n, k) for d, h in ((4096, 14336), (8192, 28672)) for n, k in ((d, d), (1024, d), (h, d), (d, h))]

# GGUF's bits for each weight. Only those count as bytes that were read.
BITS = {"q4_0": 4.5, "q4_k": 4.5, "q5_k": 5.5, "q6_k": 6.5625, "q8_0": 8.5, "iq4_xs": 4.25, "mxfp4": 4.25}
CASES = [(name, "bf16", m) for name in ("q4_0", "q4_k") for m in (1, 2, 4, 8, 32, 512)]
CASES += [(name, "bf16", 1) for name in ("q6_k", "q8_0", "q5_k", "iq4_xs", "mxfp4")]
CASES += [(name, "f32", 1) for name in ("q4_0", "q4_k")]

peer_seconds = functools.cache(CublasLt().seconds)


def our_seconds(shapes: list[str], *flags: str) -> list[float]:
    command = [sys.argv[1], "bench", "--json", "--rounds=3", f"--shapes={','.join(shapes)}", *flags]
    rows = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return [row["seconds"] for row in rows]


def copy_speed() -> float:
    """The bytes that a large copy reads and writes in a second."""
    source = torch.rand(1 << 28, device="cuda")
    # In a graph, `copy_` would go to the copy engines, which are slower than a kernel.
    copy = functools.partial(torch.neg, out=torch.empty_like(source))
    return float(2 * source.nbytes / seconds_in_graph(copy, [source], 10))


def weights(cases: list[tuple[str, str, int]]) -> None:
    copy = copy_speed()
    print(f"A copy moves {copy / 1e12:.2f} TB/s. Times are µs, ours and cuBLAS's bf16, for n x k of {LAYERS}.")
    for name, dtype, m in cases:
        ours = our_seconds([f"{m}x{n}x{k} dtype={dtype} b={name}" for n, k in LAYERS], "--cold")
        theirs = [peer_seconds(m, n, k, torch.bfloat16, torch.bfloat16, cold=True) for n, k in LAYERS]
        ratios = [peer / own for peer, own in zip(theirs, ours, strict=True)]
        speeds = [n * k * BITS[name] / 8 / own / copy for (n, k), own in zip(LAYERS, ours, strict=True)]
        n, k = LAYERS[ratios.index(min(ratios))]
        times = " ".join(f"{own * 1e6:.1f}/{peer * 1e6:.1f}" for own, peer in zip(ours, theirs, strict=True))
        summary = f"{statistics.geometric_mean(ratios):.2f} | {min(ratios):.2f}, {n}x{k}"
        shares = f"{statistics.geometric_mean(speeds):.0%} | {max(speeds):.0%}"
        print(f"| `{name}` | {dtype} | {m} | {summary} | {shares} | {times}", flush=True)


def eight_bits() -> None:
    for types, inputs, output in (
        ("dtype=i8", torch.int8, torch.int32),
        ("dtype=e4m3", torch.float8_e4m3fn, torch.float32),
        ("dtype=e4m3 out=bf16", torch.float8_e4m3fn, torch.bfloat16),
    ):
        for size in (4096, 8192):
            (own,), peer = our_seconds([f"{size}:nt {types}"]), peer_seconds(size, size, size, inputs, output, False)
            speeds = " | ".join(f"{2e-12 * size**3 / seconds:.0f}" for seconds in (own, peer))
            print(f"| `{types}` | {size} | {speeds} | {peer / own:.2f} |", flush=True)


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    for table in sys.argv[2:] or ["weights", "8-bit"]:
        if table == "8-bit":
            eight_bits()
        elif table == "weights":
            weights(CASES)
        else:
            weights([(name, dtype, 1) for name in table.split(",") for dtype in ("bf16", "f32")])
