"""Fast matrix multiplication on any OpenCL device.

>>> import gemm_tune, numpy
>>> gemm_tune.matmul(numpy.ones((2, 3)), numpy.ones(3))
array([3., 3.])
"""

import importlib
from typing import TYPE_CHECKING

from ._fork import no_fork as _no_fork
from ._native import VERSION

if TYPE_CHECKING:
    from ._array import DeviceArray, KeptFilters
    from ._engine import Choice, Device, Engine, devices, matmul
    from ._weights import QuantizedArray

__all__ = ["Choice", "Device", "DeviceArray", "Engine", "KeptFilters", "QuantizedArray", "devices", "matmul"]
__version__ = VERSION

if not TYPE_CHECKING:
    # The command and its workers live here too. They should not load NumPy, nor start its BLAS's threads.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = "._array" if name in ("DeviceArray", "KeptFilters") else "._engine"
        with _no_fork:
            module = importlib.import_module(home, __name__)
        return globals().setdefault(name, getattr(module, name))

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
