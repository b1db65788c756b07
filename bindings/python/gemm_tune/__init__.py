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
    from ._array import DeviceArray
    from ._engine import Choice, Device, Engine, devices, matmul
    from ._functions import *
    from ._resident import KeptFilters
    from ._weights import KeptSplit, QuantizedArray

# The functions on device arrays are left out, so that `import *` does not hide Python's `sum`, `max` and `all`.
__all__ = ["Choice", "Device", "DeviceArray", "Engine", "KeptFilters", "KeptSplit", "QuantizedArray"]
__all__ += ["devices", "matmul"]
__version__ = VERSION

if not TYPE_CHECKING:
    # The command and its workers live here too. They should not load NumPy, nor start its BLAS's threads.
    def __getattr__(name: str) -> object:
        if name.startswith("_") or name not in __dir__():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = "._resident" if name == "KeptFilters" else "._engine" if name in __all__ else "._functions"
        return globals().setdefault(name, getattr(importlib.import_module(home, __name__), name))

    def __dir__() -> list[str]:
        # `__getattr__` calls this first, so every module is imported here, where no thread can fork.
        with _no_fork:
            importlib.import_module("._engine", __name__)
            return [*__all__, *importlib.import_module("._functions", __name__).__all__, "__version__"]
