"""cuBLAS at its best: the fastest of its default kernel and cuBLASLt's first 8 heuristics, in a CUDA graph."""

import ctypes
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch

HEURISTICS = 8
WORKSPACE_BYTES = 64 << 20
COLD_BYTES = 256 << 20

# About as long as three rounds of `gemm-tune bench`, so that the card's power limit slows both alike.
SUSTAINED_SECONDS = 0.15

# The values of cudaDataType_t.
TYPES = {torch.float32: 0, torch.int8: 3, torch.int32: 10, torch.bfloat16: 14, torch.float8_e4m3fn: 28}
COMPUTE_32F, COMPUTE_32I = 68, 72
DESC_TRANSA, PREF_MAX_WORKSPACE_BYTES = 3, 1
ALGO_CONFIG_CLUSTER_SHAPE_ID, CLUSTER_SHAPE_1X1X1 = 8, 2

Pointer = ctypes.c_void_p
Size = ctypes.c_size_t
Call = Callable[[torch.Tensor], object]


class Heuristic(ctypes.Structure):
    _fields_ = (("algorithm", ctypes.c_uint64 * 8), ("workspace", Size), ("rest", ctypes.c_int * 6))


def seconds_in_graph(call: Call, weights: list[torch.Tensor], calls: int) -> float:
    """The median time of a call, which takes the weights in turn."""
    graph = torch.cuda.CUDAGraph()
    times: list[float] = []
    with torch.cuda.graph(graph):
        for index in range(calls):
            call(weights[index % len(weights)])
    while len(times) < 6 or sum(times) * calls < SUSTAINED_SECONDS:
        began = time.perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - began) / calls)
    return statistics.median(times[len(times) // 3 :])


class CublasLt:
    def __init__(self) -> None:
        self.workspace = torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")
        self.library = ctypes.CDLL(f"libcublasLt.so.{torch.version.cuda.split('.')[0]}")
        self.handle = self.create("")

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, f"cublasLt{name}")(*arguments):
            raise RuntimeError(f"cublasLt{name} failed with status {status}")

    def create(self, kind: str, *arguments: object) -> Pointer:
        made = Pointer()
        self.call(f"{kind}Create", ctypes.byref(made), *arguments)
        return made

    def heuristics(self, x: torch.Tensor, w: torch.Tensor, y: torch.Tensor, clusters: bool) -> list[Call]:
        """Calls that set y to x @ w.T. Those of 8-bit floats promote their sums, since fast accumulation stays off."""
        is_integer = y.dtype == torch.int32
        matmul = self.create("MatmulDesc", COMPUTE_32I if is_integer else COMPUTE_32F, 10 if is_integer else 0)
        self.call("MatmulDescSetAttribute", matmul, DESC_TRANSA, ctypes.byref(ctypes.c_int(1)), Size(4))
        # cuBLASLt is column-major.
        a, b, c = (self.create("MatrixLayout", TYPES[t.dtype], *map(Size, (*t.T.shape, t.shape[1]))) for t in (w, x, y))
        preference, limit = self.create("MatmulPreference"), Size(WORKSPACE_BYTES)
        self.call("MatmulPreferenceSetAttribute", preference, PREF_MAX_WORKSPACE_BYTES, ctypes.byref(limit), Size(8))
        found, count = (Heuristic * HEURISTICS)(), ctypes.c_int()
        query = (self.handle, matmul, a, b, c, c, preference, HEURISTICS, found, ctypes.byref(count))
        self.call("MatmulAlgoGetHeuristic", *query)
        one, zero = (ctypes.pointer((ctypes.c_int if is_integer else ctypes.c_float)(value)) for value in (1, 0))

        def multiply(heuristic: Heuristic, w: torch.Tensor) -> None:
            at_w, at_x, at_y, workspace = (Pointer(t.data_ptr()) for t in (w, x, y, self.workspace))
            operands = (one, at_w, a, at_x, b, zero, at_y, c, at_y, c)
            stream = Pointer(torch.cuda.current_stream().cuda_stream)
            self.call("Matmul", self.handle, matmul, *operands, ctypes.byref(heuristic), workspace, limit, stream)

        def can_run_without_clusters(heuristic: Heuristic) -> bool:
            algorithm, shape = ctypes.byref(heuristic), ctypes.byref(ctypes.c_uint16(CLUSTER_SHAPE_1X1X1))
            self.call("MatmulAlgoConfigSetAttribute", algorithm, ALGO_CONFIG_CLUSTER_SHAPE_ID, shape, Size(2))
            check = self.library.cublasLtMatmulAlgoCheck
            return not check(self.handle, matmul, a, b, c, c, algorithm, ctypes.byref(Heuristic()))

        return [partial(multiply, one) for one in found[: count.value] if clusters or can_run_without_clusters(one)]

    def seconds(
        self, m: int, n: int, k: int, inputs: torch.dtype, output: torch.dtype, cold: bool, clusters: bool = True
    ) -> float:
        """The best time of x @ w.T on uniform inputs. Each kernel's result is checked first."""
        scale = 128 if inputs == torch.int8 else 1
        x, w = ((scale * (2 * torch.rand(rows, k, device="cuda") - 1)).to(inputs) for rows in (m, n))
        y, expected = torch.empty(m, n, dtype=output, device="cuda"), x.float() @ w.float().T
        weights = [w.clone() for _ in range(COLD_BYTES // w.nbytes + 2 if cold else 1)]
        calls = self.heuristics(x, w, y, clusters)
        if inputs == output and clusters:
            calls.append(lambda w: torch.matmul(x, w.T, out=y))
        for call in calls:
            y.zero_()
            call(w)
            if not (y - expected).norm() < 1e-2 * expected.norm():
                raise RuntimeError(f"cuBLAS is wrong on {m}x{n}x{k}")
        repeats = len(weights) * max(1, min(300, int(2e12 / (max(m, 256) * n * k))) // len(weights))
        return min(seconds_in_graph(call, weights, repeats) for call in calls)
