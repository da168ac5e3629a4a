"""What a custom converter works with."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from ._inputs import dtype_name
from ._native import Error, Handle, Steps


class Builder:
    """Makes a converter's result out of PyTorch's operators."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps

    def call(self, operator: str, /, *args: Any, **kwargs: Any) -> Any:
        """Calls an operator, such as "aten::sum", in the first overload that takes these arguments.

        "aten::" may be left out, and "sum.dim_IntList" names one overload. Arguments are symbols, numbers, strings,
        dtypes, None and lists of them. The result is a symbol, or a tuple of them if the operator has several.
        """
        named = [(name, _unwrap(value)) for name, value in kwargs.items()]
        return self._wrap(self._steps.call(operator, _unwrap(args), named))

    def _wrap(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._wrap, value))
        return Symbol(self, value) if isinstance(value, Handle) else value


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def apply(self: Symbol, *others: Any) -> Any:
        return self._builder.call(name, *others, self) if reflected else self._builder.call(name, self, *others)

    return apply


class Symbol:
    """A value that is known only when the model runs. Arithmetic on it calls PyTorch's operators."""

    def __init__(self, builder: Builder, handle: Handle) -> None:
        self._builder, self._handle = builder, handle

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__ = _operator("sub")
    __truediv__ = _operator("div")
    __pow__ = _operator("pow")
    __rpow__ = _operator("pow", reflected=True)
    __matmul__ = _operator("matmul")
    __neg__ = _operator("neg")

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __rtruediv__(self, other: Any) -> Any:
        return self**-1.0 * other

    def __bool__(self) -> NoReturn:
        raise Error("this value is known only when the model runs; choose with `aten::where`, not in Python")

    def __eq__(self, other: object) -> NoReturn:
        raise Error("this value is known only when the model runs; compare it with `aten::eq`, not in Python")


def _unwrap(value: Any) -> Any:
    if isinstance(value, Symbol):
        return value._handle
    if isinstance(value, tuple | list):
        return [_unwrap(item) for item in value]
    return ("dtype", name) if (name := dtype_name(value)) else value


def adapt(converters: Mapping[str, Callable[..., Any]]) -> list[tuple[str, Callable[..., Any]]]:
    """The converters as the native module calls them."""

    def adapted(convert: Callable[..., Any]) -> Callable[..., Any]:
        def run(steps: Steps, arguments: tuple[Any, ...]) -> Any:
            builder = Builder(steps)
            return _unwrap(convert(builder, *builder._wrap(arguments)))

        return run

    if not (isinstance(converters, Mapping) and all(isinstance(k, str) and callable(f) for k, f in converters.items())):
        raise Error("`custom_convert_map` must be a dict from operators' schemas to functions")
    return [(operator, adapted(convert)) for operator, convert in converters.items()]
