"""A program, and how it becomes a file."""

import copy
import dataclasses
import io
import re
from types import SimpleNamespace

import torch
import torch.nn.functional as F

NAME = r"(?<![\w.])(?:v\d+|[xy])\b"


@dataclasses.dataclass
class Program:
    lines: list
    results: list
    weights: dict
    calls: list
    mode: str  # "script", "freeze" or "trace"

    def source(self):
        body = "".join(f"    {line}\n" for line in [*self.lines, f"return ({', '.join(self.results)},)"])
        return f"def forward(self, x, y, flag: bool, n: int):\n{body}"

    def __str__(self):
        source = self.source()
        weights = {name: list(w.shape) for name, w in self.weights.items() if re.search(rf"\.{name}\b", source)}
        calls = "".join(f"# call: {[describe(value) for value in call]}\n" for call in self.calls)
        return f"{source}# {self.mode}; weights: {weights}\n{calls}"

    def has_state(self):
        return any(line.lstrip().startswith("self.") for line in self.lines)

    def arguments(self, call):
        return fresh(call[:2] if self.mode == "trace" else call)

    def saved(self):
        weights, source = self.weights, self.source()

        class Random(torch.jit.ScriptModule):
            def __init__(self):
                super().__init__()
                for name, weight in weights.items():
                    self.register_buffer(name, weight.clone())
                self.define(source)

        if self.mode == "trace":
            scope = {"torch": torch, "F": F}
            exec(source, scope)
            owner = SimpleNamespace(**copy.deepcopy(weights))
            x, y, *rest = fresh(self.calls[0])
            module = torch.jit.trace(lambda x, y: scope["forward"](owner, x, y, *rest), (x, y), check_trace=False)
        else:
            module = torch.jit.freeze(Random().eval()) if self.mode == "freeze" else Random().eval()
        torch.jit.save(module, file := io.BytesIO())
        return file.getvalue()


def describe(value):
    return f"{value.dtype}{list(value.shape)} strides {value.stride()}" if torch.is_tensor(value) else value


def fresh(call):
    """Copies that keep their strides, and the memory that they share."""
    return copy.deepcopy(tuple(call))
