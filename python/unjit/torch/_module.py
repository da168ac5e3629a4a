"""A model as a `torch.nn.Module`."""

from __future__ import annotations

import inspect
import os
import textwrap
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, NoReturn

import torch

from .. import _model, _native
from .._native import Error
from ._session import Session


def _dotted(module: str, name: str) -> str:
    return f"{module}.{name}" if module else name


class Method(_model.Method):
    def __init__(self, session: Session, name: str) -> None:
        super().__init__(session.model, name)
        self._session = session

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._session.call(self._name, args, kwargs)

    def vjp(self, /, *args: Any, **kwargs: Any) -> Any:
        self._session.catch_up()
        return super().vjp(*args, **kwargs)


class Tensors(Mapping[str, Any]):
    """A module's `_parameters` or `_buffers`, read from the model when they are asked for."""

    def __init__(self, session: Session, module: str, names: list[str], are_parameters: bool) -> None:
        self.session, self.module, self.names, self.are_parameters = session, module, names, are_parameters

    def __getitem__(self, name: str) -> Any:
        if name not in self.names:
            raise KeyError(name)
        return self.session.attribute(_dotted(self.module, name), self.are_parameters)

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self.names:
            raise Error(f"`{name}` cannot be added to a loaded model, whose code would not use it")
        self.session.assign(_dotted(self.module, name), value)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class Children(Mapping[str, Any]):
    """A module's `_modules`."""

    def __init__(self, modules: dict[str, Module]) -> None:
        self.modules = modules

    def __getitem__(self, name: str) -> Module:
        return self.modules[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if value is not self.modules.get(name):
            raise Error(f"the submodule `{name}` cannot be set in a loaded model; load its weights, or wrap the model")

    def __iter__(self) -> Iterator[str]:
        return iter(self.modules)

    def __len__(self) -> int:
        return len(self.modules)


def _refusal(reason: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Error(reason)

    return refuse


def _scripted(name: str) -> Callable[..., Any]:
    """Python looks for a special method in the class, and the model may or may not have it."""

    def call(self: Module, *args: Any) -> Any:
        if name not in self._members.methods:
            raise TypeError(f"{self.original_name} was saved with no `{name}`")
        return self._session.call(_dotted(self._path, name), args, {})

    return call


class Module(torch.nn.Module):  # type: ignore[misc]
    """A model or one of its submodules, which unjit runs. `unjit.torch.load` makes it."""

    _session: Session
    _members: _model.Members
    _path: str
    _call_name: str

    def __init__(self, session: Session, path: str) -> None:
        members = session.model._shared.members(path)
        parameters, buffers = session.model._shared.program.parameters_and_buffers(path)
        own: dict[str, Any] = self.__dict__
        own.update(_members=_model.Members(None, [], [], []))
        super().__init__()
        own.update(_session=session, _members=members, _path=path, _call_name=_dotted(path, "__call__"))
        own["_parameters"] = Tensors(session, path, parameters, True)
        own["_buffers"] = Tensors(session, path, buffers, False)
        own["_modules"] = Children({name: Module(session, _dotted(path, name)) for name in members.children})
        # A frozen module has no mode.
        if "training" in members.attributes:
            del own["training"]
        else:
            own["training"] = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._session.call(self._call_name, args, kwargs)

    @property
    def forward(self) -> Any:
        return self.__getattr__("forward")

    def __getattr__(self, name: str) -> Any:
        if "_session" not in vars(self):  # While a copy or a pickle is being filled.
            raise AttributeError(name)
        if name in self._members.methods:
            return Method(self._session, _dotted(self._path, name))
        if name in self._modules:
            return self._modules[name]
        if name in self._members.attributes:
            return self._session.attribute(_dotted(self._path, name), name in self._parameters)
        raise AttributeError(f"{self.original_name} has no method, submodule or attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._members.children:
            self._modules[name] = value
        elif name in self._members.methods:
            raise Error(f"the method `{name}` cannot be replaced in a loaded model; wrap the model")
        elif name not in self._members.attributes:
            super().__setattr__(name, value)
        elif name == "training" and isinstance(value, bool):
            self._session.set_mode(self._path, value)
        else:
            self._session.assign(_dotted(self._path, name), value)

    def __delattr__(self, name: str) -> None:
        if name in self._members.attributes or name in self._members.children:
            raise Error(f"`{name}` cannot be removed from a loaded model")
        super().__delattr__(name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._members.methods, *self._members.attributes})

    def _get_name(self) -> str:
        return str(self.original_name)

    @property
    def original_name(self) -> str | None:
        """The name of the module's Python class."""
        return self._members.class_name

    @property
    def code(self) -> str:
        """The signature of `forward`. Its source is not kept, so unjit's graph of it follows as a comment."""
        signature = inspect.signature(self.forward)
        graph = self._session.model._shared.program.method_text(_dotted(self._path, "forward"))
        return f"def forward{signature}:\n{textwrap.indent(graph, '    # ')}\n    ...\n"

    def _apply(self, convert: Callable[[Any], Any], recurse: bool = True) -> Module:
        """What `to`, `half`, `cuda` and their kin call, here or in a module around this one."""
        device = self._session.device
        # A conversion shows what it is on two small tensors: one that sets a dtype gives both the same.
        samples = [torch.full((2,), 3, dtype=dtype, device=device) for dtype in (torch.float32, torch.float64)]
        first, second = map(convert, samples)
        if first.is_meta or first.tolist() != [3, 3] or not recurse:
            raise Error("a loaded model can move to a CPU or a GPU and change its dtype, but not be mapped otherwise")
        if first.device != device and self._path:
            raise Error(f"`{self._path}` cannot move to {first.device} without the rest of its model")
        if first.dtype == second.dtype:
            self._session.convert(self._path, first.dtype)
        if first.device != device:
            self._session.move(first.device)
        return self

    def save(self, f: str | os.PathLike[str] | IO[bytes], _extra_files: Mapping[str, Any] | None = None) -> None:
        """Writes a .unjit file of the model as it now is, with its state, its mode and its extra files."""
        if self._path:
            raise Error(f"`{self._path}` cannot be saved without the rest of its model")
        is_path = isinstance(f, str | os.PathLike)
        name = os.fsdecode(f) if isinstance(f, str | os.PathLike) else str(getattr(f, "name", ""))
        holds_archive = is_path and not name.endswith(".unjit") and os.path.isfile(name) and zipfile.is_zipfile(name)
        if name.lower().endswith(".pt") or holds_archive:
            raise Error(f"torch could not read what unjit would write to {name}; give it a name that ends in .unjit")
        files = [(key, text.encode() if isinstance(text, str) else text) for key, text in (_extra_files or {}).items()]
        self._session.catch_up()
        _model.write(_native.snapshot(self._session.model, files), f)

    def __bool__(self) -> bool:
        return True

    __len__ = _scripted("__len__")
    __getitem__ = _scripted("__getitem__")
    __contains__ = _scripted("__contains__")
    __iter__ = _scripted("__iter__")

    # The model's code runs none of these, and a loaded ScriptModule takes none either.
    register_forward_hook = register_forward_pre_hook = _refusal("a loaded model takes no hooks; wrap it in a module")
    register_backward_hook = register_full_backward_hook = register_full_backward_pre_hook = register_forward_hook
    save_to_buffer = _refusal("torch could not read what unjit writes; use `save`, which writes a .unjit file")
    __prepare_scriptable__ = _refusal("a unjit model cannot be scripted; use `torch.jit.load` for that")
    _replicate_for_data_parallel = _refusal("a unjit model runs on one GPU; load one for each")
