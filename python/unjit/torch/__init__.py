"""Stands in for `torch.jit.load` in a program that uses torch. The rest of unjit does not import torch.

model = unjit.torch.load("model.pt")  # Was: torch.jit.load("model.pt")
"""

from typing import Any

import torch

from .. import _load
from .._native import Error
from ._module import Module
from ._session import Session, thread_count

__all__ = ["Module", "load"]


def load(
    f: _load.Source,
    map_location: Any = None,
    _extra_files: dict[str, Any] | None = None,
    _restore_shapes: bool = False,
    **options: Any,
) -> Module:
    """Loads a TorchScript .pt or a .unjit file as a `torch.nn.Module`, in the mode that it was saved in.

    Args:
        f: a path, or a binary file.
        map_location: where the model runs. The default is the CPU, wherever it was when it was saved.
        _extra_files: the values are replaced by the contents of the files that the keys name.
        _restore_shapes: ignored. It guides the optimizer of PyTorch.
        options: those of `unjit.load` that are no settings of torch's, such as `defer_unsupported` and `timeout`.
    """
    if settings := sorted(options.keys() & {"device", "threads", "default_dtype"}):
        raise Error(f"`{settings[0]}` follows `map_location`, `torch.set_num_threads` and `torch.set_default_dtype`")
    device = torch.device("cpu" if map_location is None else map_location)
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    model = _load.load(f, device, threads=thread_count(), default_dtype=torch.get_default_dtype(), **options)
    program, session = model._shared.program, Session(model)
    for module in program.saved_in_training():
        session.set_mode(module, True)
    if _extra_files:
        found = dict(program.extra_files())
        for name, value in _extra_files.items():
            _extra_files[name] = found.get(name, value.encode() if isinstance(value, str) else value)
    return Module(session, "")
