"""Runs PyTorch TorchScript models with no libtorch.

`unjit.load` takes the place of `torch.jit.load`. `unjit.from_pytorch` converts a model, which `save` then writes.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from . import cuda
from ._converters import Builder, Symbol
from ._load import from_pytorch, load
from ._model import Model
from ._native import CudaArray, Error, __version__

__all__ = ["Builder", "CudaArray", "Error", "Model", "Symbol", "__version__", "cuda", "from_pytorch", "load", "signal"]

if TYPE_CHECKING:
    from . import signal
else:

    def __getattr__(name: str) -> object:
        # It imports NumPy, which would double the time that the `unjit` command takes to start.
        if name == "signal":
            return import_module(".signal", __name__)
        raise AttributeError(f"module 'unjit' has no attribute {name!r}")
