"""Gives each case a verdict: passed, refused, wrong or crashed."""

import io
import os
import signal
import warnings
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from types import SimpleNamespace
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db

import unjit

from .cases import SUITES, Case, errors, layouts
from .compare import TOLERANCE, Call, Result, difference, run

DTYPES = "float32 float64 float16 bfloat16 int64 uint8 bool complex64".split()
# Singular vectors, eigenvectors and the indices of equal elements are not unique, so only the values are compared.
UNIQUE_PART: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("svd", "linalg.svd"), lambda y: y[1:2]),
    **dict.fromkeys(("sort", "topk", "kthvalue", "mode", "linalg.eigh"), lambda y: y[:1]),
    **dict.fromkeys(("linalg.eig", "linalg.eigvals"), lambda y: [y[0].abs().sort()[0]]),
}


def verdict(name: str, dtype: torch.dtype, file: bytes, call: Call, want: Result) -> tuple[str, str]:
    try:
        got = run(unjit.load(file, loader="native", threads=1), call)
    except unjit.Error as error:
        return "passed" if isinstance(want, str) else "refused", str(error)
    except BaseException as error:  # A Rust panic is no Exception.
        return "wrong" if isinstance(error, Exception) else "crashed", f"raised {error!r}"
    part, tol = UNIQUE_PART.get(name, list), TOLERANCE.get(dtype, 1e-4)
    problem = f"returned, but torch raises {want}" if isinstance(want, str) else difference(part(got), part(want), tol)
    if problem and not name and not isinstance(want, str):
        problem = f"strides and aliases {got[0].tolist()}, expected {want[0].tolist()}"
    return "wrong" if problem else "passed", problem


def check(suite: Callable[..., Iterator[Case]], entry: Any, name: str, options: Any) -> Iterator[tuple[str, str]]:
    wanted = [getattr(torch, d) for d in options.dtypes or (["float32"] if suite in (errors, layouts) else DTYPES)]
    for dtype in (d for d in wanted if d in entry.supported_dtypes("cpu")):
        torch.manual_seed(0)
        for label, make, call in suite(entry, dtype, options.samples):
            signal.alarm(20)  # A hang is a crash.
            try:
                reference, state = torch.jit.load(io.BytesIO(file := make().save_to_buffer())), torch.get_rng_state()
            except Exception:
                continue
            try:
                want: Result = run(reference, call)
            except Exception as error:
                want = str(error).rpartition("Error: ")[2]
            if isinstance(want, str) == (suite is errors) and state.equal(torch.get_rng_state()):
                yield "started", (label := f"{name} {str(dtype).removeprefix('torch.')} {label}")
                kind, detail = verdict("" if suite is layouts else name, dtype, file, call, want)
                yield kind, f"{label}: {' '.join(detail.split())[:300]}"


def report(pipe: int, entries: list[tuple[str, Iterator[tuple[str, str]]]]) -> None:
    for name, results in entries:
        os.write(pipe, f"entry {name}\n".encode())
        try:
            for kind, text in results:
                os.write(pipe, f"{kind} {text}\n".encode())
        except Exception as error:
            os.write(pipe, f"unfinished {name}: {error!r:.200}\n".encode())


def forked(entries: list[tuple[str, Iterator[tuple[str, str]]]]) -> Iterator[list[str]]:
    """Runs the entries in a child, and after its death the rest in another.

    A death between 'started' and a verdict is unjit's crash; any other is torch's.
    """
    while entries:
        read, write = os.pipe()
        if not (child := os.fork()):
            try:
                report(write, entries)
            finally:
                os._exit(0)
        os.close(write)
        with open(read) as pipe:
            for line in pipe:
                kind, text = line.rstrip().split(" ", 1)
                if kind == "entry":
                    name, _ = entries.pop(0)
                else:
                    yield [kind, text]
        if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            kind, label = ("crashed", text) if kind == "started" else ("unfinished", name)
            yield [kind, f"{label}: exit code {code}"]


def verdicts(
    suite: str, globs: list[str], dtypes: list[str] | None = None, samples: int = 4, stride: int = 1
) -> Iterator[list[str]]:
    """The kind and the text of each, for one in every `stride` of the entries whose names match."""
    options = SimpleNamespace(dtypes=dtypes, samples=samples)
    with torch.no_grad(), torch.jit.optimized_execution(False), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        entries = []
        for entry in module_db if suite == "modules" else op_db:
            name = getattr(entry, "full_name", entry.name)
            if any(fnmatchcase(name, glob) for glob in globs) and "empty" not in name and "resize" not in name:
                entries.append((name, check(SUITES[suite], entry, name, options)))
        yield from forked(entries[::stride])
