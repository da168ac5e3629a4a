"""Notices a write to an attribute's value, which is a copy, so that `model.buffer.zero_()` does not vanish unsaid."""

import sys
import warnings
import weakref
import zlib
from typing import Any

import numpy as np

_unchecked: "weakref.WeakSet[_Copy]" = weakref.WeakSet()


class _Copy:
    """The memory of a copy, which this keeps after the caller has let go of it."""

    def __init__(self, array: np.ndarray[Any, Any], name: str, warned: set[str]) -> None:
        self.array, self.name, self.warned = array, name, warned
        self.checksum = self._current_checksum()

    def _current_checksum(self) -> int:
        return zlib.crc32(self.array.ravel("K").view(np.uint8).data)

    def check(self) -> None:
        if self.name not in self.warned and self._current_checksum() != self.checksum:
            self.warned.add(self.name)
            advice = "assign the changed copy to the attribute, or load the model with `unjit.torch.load`"
            warnings.warn(f"a write to `{self.name}` changed only a copy of it; {advice}", stacklevel=3)


def watched(value: Any, name: str, warned: set[str]) -> Any:
    """The same tensor. It is checked at the model's next call, and when the last view of it is dropped."""
    torch: Any = sys.modules.get("torch")
    is_torch = torch is not None and isinstance(value, torch.Tensor)
    if not (is_torch or isinstance(value, np.ndarray)) or 0 in value.shape:
        return value
    array = (value.view(torch.int16) if value.dtype is torch.bfloat16 else value).numpy() if is_torch else value
    # Through a memoryview, so that NumPy's views of the alias keep the alias alive, and not just its memory.
    alias, copy = np.asarray(memoryview(array)), _Copy(array, name, warned)
    weakref.finalize(alias, copy.check).atexit = False
    _unchecked.add(copy)
    return torch.from_numpy(alias).view(value.dtype) if is_torch else alias


def check_all() -> None:
    while _unchecked:
        _unchecked.pop().check()
