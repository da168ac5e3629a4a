"""Finds what is wrong with unjit's results for a program, and a smaller program that shows it."""

import collections
import dataclasses
import io
import math
import re
import time
from functools import partial

import torch

import unjit

from .program import NAME, describe

TOLERANCE, FLOOR = 2e-4, 1e-4  # A share of the largest expected magnitude, and an absolute error.
SHRINK_SECONDS = 8
# PyTorch runs these only because it lacks a check: an empty transposed convolution, and ranks beyond its manual's.
FAIR_REFUSALS = "leaves a transposed convolution no output|needs one or two more than that|with a batch and features"


def in_torch(program, file, noise=0.0):
    """For each call, its results and then its tensor arguments; or None if PyTorch refuses it."""
    module, outcomes = torch.jit.load(io.BytesIO(file)), []
    for call in program.calls:
        arguments = program.arguments(call)
        for tensor in arguments[:2] if noise else ():
            tensor.mul_(1 + noise * torch.randn(tensor.shape))
        try:
            with torch.jit.optimized_execution(False):
                outcomes.append([value.resolve_conj().clone() for value in (*module(*arguments), *arguments[:2])])
        except (RuntimeError, IndexError, torch.jit.Error):
            outcomes.append(None)
    return outcomes


def distance(got, want):
    """The largest difference. It is infinite if they disagree on what is not finite."""
    same = (got == want) | (got.isnan() & want.isnan())
    gaps = (got * 1.0 - want * 1.0).abs().nan_to_num(math.inf, math.inf).masked_fill(same, 0)
    return gaps.max().item() if gaps.numel() else 0.0


def fault(program, tally):
    """What is wrong, as a kind and a description, or None."""
    try:
        file = program.saved()
        expected = in_torch(program, file)
    except Exception:
        tally["not built by torch"] += 1
        return None
    names = [*program.results, "argument x", "argument y"]
    for threads in (1, 2):
        try:
            model = unjit.load(file, threads=threads, loader="native")
        except unjit.Error as error:
            return "refused", str(error)
        for number, (call, wanted) in enumerate(zip(program.calls, expected, strict=True)):
            arguments, place = program.arguments(call), f"call {number}, threads={threads}"
            try:
                results = [*model(*arguments), *arguments[:2]]
            except unjit.Error as error:
                if wanted and re.search(FAIR_REFUSALS, str(error)):
                    wanted = None
                elif wanted:
                    return "refused", f"{place}: {error}"
            if not wanted:
                if program.has_state():
                    break
                continue
            tally["calls"] += 1
            for index, (name, got, want) in enumerate(zip(names, results, wanted, strict=True)):
                if (got.dtype, got.shape) != (want.dtype, want.shape):
                    return "wrong", f"{place}: {name} is {describe(got)}, expected {describe(want)}"
                scale = distance(torch.zeros_like(want), want.where(want.isfinite(), torch.zeros_like(want)))
                if (gap := distance(got, want)) <= TOLERANCE * scale + FLOOR:
                    continue
                # Rounding explains it if a slight change of the arguments moves PyTorch's own result as far.
                nearby = [in_torch(program, file, 1e-5)[number] for _ in range(6)]
                if gap > 4 * max(distance(other[index], want) for other in nearby):
                    return "wrong", f"{place}: {name} is off by {gap:.3g} where values reach {scale:.3g}"
                tally["ill-conditioned"] += 1
                return None
    return None


def simpler(program):
    change, lines = partial(dataclasses.replace, program), program.lines
    for field in ("calls", "results"):
        items = getattr(program, field)
        yield from (change(**{field: [item]}) for item in items if len(items) > 1)
    if program.mode != "script":
        yield change(mode="script")
    for at in reversed(range(len(lines))):
        target, is_assignment, expression = lines[at].partition(" = ")
        if is_assignment and re.fullmatch(NAME, target := target.strip()):
            for name in dict.fromkeys(re.findall(NAME, expression)):
                rename = partial(re.sub, rf"\b{target}\b", name)
                yield change(
                    lines=[*lines[:at], *map(rename, lines[at + 1 :])], results=list(map(rename, program.results))
                )
        yield change(lines=lines[:at] + lines[at + 1 :])


def shrunk(program, found):
    end, is_smaller = time.monotonic() + SHRINK_SECONDS, True
    while is_smaller:
        is_smaller = False
        for candidate in simpler(program):
            if time.monotonic() < end and (again := fault(candidate, collections.Counter())) and again[0] == found[0]:
                program, found, is_smaller = candidate, again, True
                break
    return program, found
