"""The compiled engine. A call's operands have one type, which `dtype` names as problems do.

Host arrays, and the operands of a GEMM, have three dimensions.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

from ._options import ConvParams, Epilogue, Formula, Scaling
from ._settings import Settings

_Operand: TypeAlias = NDArray[Any] | Tensor
_Axes: TypeAlias = tuple[list[int] | None, bool]

__all__ = [
    "VERSION",
    "Engine",
    "Operator",
    "Tensor",
    "convert",
    "convolution_gradients",
    "convolve",
    "copy",
    "devices",
    "explain_scaled",
    "flush_wanted",
    "gather_rows",
    "gemm_gradients",
    "gemm_grouped",
    "gemm_scaled",
    "keep_filters",
    "map",
    "map_gradient",
    "normalize",
    "prepare",
    "product",
    "reduce",
    "reduce_gradient",
    "rope",
    "run_command",
    "scatter_rows",
    "upload_quantized",
]

VERSION: str

@final
class Tensor:
    def shape(self) -> tuple[int, ...]: ...
    def indexed(self, parts: Sequence[Any]) -> tuple[Tensor, tuple[int, ...]]:
        """A view and its shape. `parts` has an integer or a slice for each axis, and `None` for each new one."""
    def reshaped(self, shape: Sequence[int]) -> Tensor | None:
        """A view, or `None` if only a copy can have that shape."""
    def permuted(self, order: Sequence[int]) -> Tensor: ...
    def broadcast(self, shape: Sequence[int]) -> Tensor: ...
    def transposed_weights(self) -> Tensor: ...
    def to_array(self) -> NDArray[Any]:
        """Its elements, as a vector."""

@final
class Operator:
    def __new__(cls, expression: str) -> Operator: ...
    def variables(self) -> list[str]: ...
    def apply(self, engine: Engine, inputs: Sequence[Tensor]) -> tuple[Tensor, tuple[int, ...]]:
        """The result and its shape. The inputs are the variables, in alphabetical order."""

@final
class Engine:
    def __new__(cls, settings: Settings, is_lazy: bool) -> Engine: ...
    def reloaded(self) -> Engine:
        """A new engine that has read the database again, and accepts the same tensors."""
    def gemm(
        self,
        dtype: str,
        factors: tuple[complex, complex],
        a: _Operand,
        b: _Operand,
        c: _Operand,
        epilogue: Epilogue | None,
    ) -> None: ...
    def leaves_to_numpy(self, dtype: str, factors: tuple[complex, complex], a: _Operand, b: _Operand) -> bool:
        """Whether a GEMM of these host arrays stays on the host, and has something to multiply."""
    def explain(self, dtype: str, a: _Operand, b: _Operand) -> list[str]:
        """The fields of a `Choice`."""
    def upload(self, dtype: str, array: NDArray[Any]) -> Tensor: ...
    def keep_split(self, batch_of_one: NDArray[Any]) -> Tensor: ...
    def zeros(self, dtype: str, shape: Sequence[int]) -> Tensor: ...
    def empty(self, dtype: str, shape: Sequence[int]) -> Tensor: ...
    def on_queue(self, queue: int) -> Engine:
        """An engine with the same settings. Here and below, an integer is the address of a live OpenCL object."""
    def wrap(self, dtype: str, buffer: int, view: tuple[int, Sequence[int], Sequence[int]]) -> Tensor:
        """`view` is the offset, the shape and the strides, in elements."""
    def wait_for(self, events: Sequence[int]) -> None: ...
    def event(self) -> int:
        """An event that completes after every call so far. The caller owns its reference."""
    def finish(self) -> None: ...
    def device(self) -> tuple[int, str, str] | None: ...

def upload_quantized(engine: Engine, bytes: NDArray[Any], format: str, shape: Sequence[int]) -> tuple[Tensor, str, int]:
    """The weights, their format's usual name, and their size on the device."""

def gemm_scaled(
    engine: Engine, types: Sequence[str], operands: Sequence[_Operand], scaling: Scaling, epilogue: Epilogue
) -> None:
    """`types` and `operands` are those of A, B and C. The inputs are given as int8, whatever their types."""

def explain_scaled(engine: Engine, types: Sequence[str], inputs: Sequence[_Operand]) -> list[str]: ...
def gemm_grouped(
    engine: Engine, dtype: str, inputs: tuple[Tensor, Tensor, _Operand], epilogue: Epilogue, c: Tensor
) -> None:
    """`inputs` are A, B and the sizes."""

def convolve(
    engine: Engine,
    dtype: str,
    inputs: tuple[Tensor, Tensor],
    window: ConvParams,
    epilogue: Epilogue,
    out: Tensor | None,
) -> Tensor: ...
def keep_filters(engine: Engine, dtype: str, w: Tensor, window: ConvParams) -> Tensor: ...
def map(engine: Engine, dtype: str, formula: Formula, out: Tensor | None) -> Tensor: ...
def reduce(engine: Engine, dtype: str, reduction: str, x: Tensor, axes: _Axes, out: Tensor | None) -> Tensor: ...
def normalize(
    engine: Engine, dtype: str, kind: str, x: Tensor, others: Sequence[Tensor | None], parameter: float
) -> Tensor: ...
def rope(engine: Engine, dtype: str, inputs: Sequence[Tensor], interleaved: bool) -> Tensor: ...
def gather_rows(engine: Engine, dtype: str, table: Tensor, indices: Tensor) -> Tensor: ...
def scatter_rows(engine: Engine, dtype: str, rows: Tensor, indices: Tensor, table: Tensor) -> None: ...
def gemm_gradients(
    engine: Engine, dtype: str, inputs: tuple[Tensor, Tensor, Tensor], alpha: float, epilogue: Epilogue, by: list[int]
) -> list[Tensor]:
    """`inputs` are A, B and dy. `by` holds positions among A, B, the bias and the residual."""

def convolution_gradients(
    engine: Engine,
    dtype: str,
    inputs: tuple[Tensor, Tensor, Tensor],
    window: ConvParams,
    epilogue: Epilogue,
    by: list[int],
) -> list[Tensor]:
    """`inputs` are x, w and dy. `by` holds positions among x, w, the bias and the residual."""

def map_gradient(engine: Engine, dtype: str, formula: Formula, by: str, dy: Tensor) -> Tensor:
    """For a 16-bit type, `dy` may be of f32, here and in `reduce_gradient`."""

def reduce_gradient(engine: Engine, dtype: str, reduction: str, x: Tensor, axes: _Axes, dy: Tensor) -> Tensor: ...
def devices() -> list[tuple[int, str, str]]: ...
def product(engine: Engine, a: Tensor, b: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    """`a @ b` and its shape, for two matrices of one type or two batches of one length."""

def copy(engine: Engine, dtype: str, source: Tensor, target: Tensor | None) -> Tensor: ...
def convert(engine: Engine, dtypes: tuple[str, str], source: Tensor) -> Tensor: ...
def prepare(has_bfloat16: bool) -> None:
    """Makes the look-ups that calls would make on first use, under locks that a forked child must not inherit."""

def flush_wanted() -> None:
    """Waits until the untuned problems that calls have run are in the database."""

def run_command(launcher: Sequence[str], arguments: Sequence[str]) -> tuple[int, bool]: ...
