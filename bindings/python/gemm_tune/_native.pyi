"""The compiled engine. Operands have three dimensions and one type, which `dtype` names as problems do."""

from collections.abc import Sequence
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

from ._settings import Settings

_Operand: TypeAlias = NDArray[Any] | Tensor
_Shape: TypeAlias = tuple[int, int, int]

__all__ = ["VERSION", "Engine", "Tensor", "devices", "flush_wanted", "run_command"]

VERSION: str

@final
class Tensor:
    def view(self, dtype: str, shape: _Shape, by_columns: bool) -> Tensor:
        """The same memory as matrices with no gaps."""
    def to_array(self, dtype: str) -> NDArray[Any]: ...

@final
class Engine:
    def __new__(cls, settings: Settings) -> Engine: ...
    def reloaded(self) -> Engine:
        """One that has read the database again, and takes the same tensors."""
    def gemm(self, dtype: str, factors: tuple[complex, complex], a: _Operand, b: _Operand, c: _Operand) -> None: ...
    def explain(self, dtype: str, a: _Operand, b: _Operand) -> list[str]:
        """The fields of a `Choice`."""
    def upload(self, dtype: str, array: NDArray[Any]) -> Tensor: ...
    def zeros(self, dtype: str, shape: _Shape) -> Tensor: ...
    def empty(self, dtype: str, shape: _Shape) -> Tensor: ...
    def finish(self) -> None: ...
    def device(self) -> tuple[int, str, str] | None: ...

def devices() -> list[tuple[int, str, str]]: ...
def flush_wanted() -> None:
    """Waits until the problems that calls have met untuned are in the database."""

def run_command(launcher: Sequence[str], arguments: Sequence[str]) -> int: ...
