"""Runs PyTorch TorchScript models with no libtorch.

`unjit.load` needs no torch. `unjit.torch.load` takes the place of `torch.jit.load` in a program that uses torch.
`unjit.from_pytorch` converts a model, which `save` then writes.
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
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        # They import NumPy, which would double the time that the `unjit` command takes to start, and torch.
        if name in ("signal", "torch"):
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module 'unjit' has no attribute {name!r}")
