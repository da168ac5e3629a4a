"""Saves the calls of a live PyTorch model, so that `unjit check --recording` can replay them with no torch.

This file stands alone: copy it to where the model runs. It needs torch, NumPy and Python 3.6, in any later versions.

    model = record(torch.jit.load("model.pt"), "calls")
"""

import enum
import io
import json
import os
import threading
import zipfile
from typing import Any

import numpy as np
import torch

__all__ = ["record"]


def record(module: Any, folder: Any, limit: int = 1000) -> Any:
    """Returns a stand-in for `module` that saves its first `limit` calls in `folder`, one .npz file for each.

    Calls of any TorchScript method count, and of any submodule's. A replay starts from the state that the model was
    saved with, so wrap it before its first call. Recorded calls take turns, which keeps their order.
    """
    os.makedirs(folder, exist_ok=True)
    if any(name.endswith(".npz") for name in os.listdir(folder)):
        raise FileExistsError(f"{folder} holds a recording already; choose another folder")
    return _Recorded(module, "", _Log(folder, limit))


class _Log:
    def __init__(self, folder: Any, limit: int) -> None:
        self.folder, self.limit, self.count, self.lock = folder, limit, 0, threading.RLock()

    def call(self, method: str, function: Any, args: Any, kwargs: Any) -> Any:
        with self.lock:
            if self.count < self.limit:
                return self._call_and_save(method, function, args, kwargs)
        return function(*args, **kwargs)

    def _call_and_save(self, method: str, function: Any, args: Any, kwargs: Any) -> Any:
        arrays: Any = []
        # The arguments are saved first, since the model may write to them.
        call = {"method": method, "args": _encode_all(args, arrays), "kwargs": _encode_fields(kwargs.items(), arrays)}
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            self._save(dict(call, raised=str(error).strip().rpartition("\n")[2]), arrays)
            raise
        self._save(dict(call, result=_encode(result, arrays)), arrays)
        return result

    def _save(self, call: Any, arrays: Any) -> None:
        self.count += 1
        path = os.path.join(self.folder, f"{self.count:09}.npz")
        with zipfile.ZipFile(path + ".part", "w") as archive:
            archive.writestr("call.json", json.dumps(call))
            for name, array in enumerate(arrays):
                archive.writestr(f"{name}.npy", array)
        os.replace(path + ".part", path)


class _Recorded:
    def __init__(self, module: Any, prefix: str, log: _Log) -> None:
        vars(self).update(_module=module, _prefix=prefix, _log=log)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._log.call(self._prefix + "__call__", self._module, args, kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._module, name, value)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._module, name)
        if isinstance(member, torch.nn.Module):
            return _Recorded(member, self._prefix + name + ".", self._log)
        if name == "forward" or type(member).__name__ == "ScriptMethod":
            return lambda *args, **kwargs: self._log.call(self._prefix + name, member, args, kwargs)
        if not callable(member):
            return member

        def keep_recording(*args: Any, **kwargs: Any) -> Any:
            result = member(*args, **kwargs)
            # `eval`, `to` and the like return the module itself.
            return self if result is self._module else result

        return keep_recording


def _encode(value: Any, arrays: Any) -> Any:
    """JSON in which a list's first item names its kind. Tensors go to `arrays`, as .npy files."""
    if isinstance(value, torch.Tensor):
        tensor = (value.dequantize() if value.is_quantized else value.detach()).cpu()
        dtype = str(tensor.dtype).replace("torch.", "")
        buffer = io.BytesIO()
        np.save(buffer, (tensor.float() if dtype == "bfloat16" else tensor.clone()).numpy())
        arrays.append(buffer.getvalue())
        return ["tensor", str(len(arrays) - 1), dtype]
    if isinstance(value, enum.Enum):
        return ["enum", type(value).__name__, value.name, _encode(value.value, arrays)]
    if isinstance(value, np.generic):
        return _encode(value.item(), arrays)
    if isinstance(value, float):
        return ["float", repr(value)]
    if isinstance(value, complex):
        return ["complex", repr(value.real), repr(value.imag)]
    if isinstance(value, torch.device):
        return ["device"]
    if isinstance(value, torch.dtype):
        return ["dtype", str(value).replace("torch.", "")]
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return ["namedtuple", type(value).__name__, _encode_fields(value._asdict().items(), arrays)]
    if isinstance(value, (tuple, list)):
        return ["list" if isinstance(value, list) else "tuple", _encode_all(value, arrays)]
    if isinstance(value, dict):
        return ["dict", _encode_all(value, arrays), _encode_all(value.values(), arrays)]
    if value is None or isinstance(value, (int, str)):
        return value
    return ["object", type(value).__name__, _encode_fields(getattr(value, "__dict__", {}).items(), arrays)]


def _encode_all(values: Any, arrays: Any) -> Any:
    return [_encode(value, arrays) for value in values]


def _encode_fields(fields: Any, arrays: Any) -> Any:
    return [[name, _encode(value, arrays)] for name, value in fields]
