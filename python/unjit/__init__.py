"""Runs PyTorch TorchScript models with no libtorch.

`unjit.load` takes the place of `torch.jit.load`. `unjit.from_pytorch` converts a model, which `save` then writes.
"""

from . import signal
from ._converters import Builder, Symbol
from ._load import from_pytorch, load
from ._model import Model
from ._native import CudaArray, Error, __version__

__all__ = ["Builder", "CudaArray", "Error", "Model", "Symbol", "__version__", "from_pytorch", "load", "signal"]
