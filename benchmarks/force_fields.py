"""Holds MACE and TorchANI against torch, and times them: `python benchmarks/force_fields.py FOLDER`.

The first run builds both with random weights, which needs `pip install mace-torch torchani`, and leaves `mace.pt` and
`ani.pt` in the folder. Each call gives the energy, the forces and the stress of a periodic box of water.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import unjit

ROUNDS, SECONDS_PER_ROUND, THREADS = 5, 0.4, 2
CUTOFF, SPACING = 5.0, 3.1


def build_mace() -> Any:
    # e3nn loads its constants from a pickle.
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    from e3nn import o3
    from e3nn.util import jit
    from mace import modules

    torch.set_default_dtype(torch.float64)
    model = modules.ScaleShiftMACE(
        r_max=CUTOFF,
        num_bessel=8,
        num_polynomial_cutoff=5,
        max_ell=3,
        correlation=3,
        interaction_cls_first=modules.interaction_classes["RealAgnosticInteractionBlock"],
        interaction_cls=modules.interaction_classes["RealAgnosticResidualInteractionBlock"],
        num_interactions=2,
        hidden_irreps=o3.Irreps("32x0e+32x1o"),
        MLP_irreps=o3.Irreps("16x0e"),
        gate=torch.nn.functional.silu,
        num_elements=2,
        atomic_numbers=[1, 8],
        atomic_energies=np.array([-1.0, -5.0]),
        avg_num_neighbors=50.0,
        atomic_inter_scale=1.0,
        atomic_inter_shift=0.0,
    )
    scripted = jit.compile(model)
    torch.set_default_dtype(torch.float32)
    return scripted


class WithForces(torch.nn.Module):
    """TorchANI gives energies, so its users differentiate them, by the positions and by a strain of the cell."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, numbers: Tensor, positions: Tensor, cell: Tensor) -> dict[str, Tensor]:
        strain, positions = torch.eye(3).requires_grad_(), positions.detach().requires_grad_()
        periodic = torch.ones(3, dtype=torch.bool)
        energy = self.model((numbers, positions @ strain), cell @ strain, periodic).energies.sum()
        slope, virial = torch.autograd.grad([energy], [positions, strain])
        assert slope is not None and virial is not None
        return {"energy": energy.detach(), "forces": -slope, "stress": virial / torch.det(cell)}


def build_ani() -> Any:
    import torchani

    return torch.jit.script(WithForces(torchani.arch.simple_ani(("H", "C", "N", "O"), "wb97x-631gd")))


def water(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """The atomic numbers, the positions and the cell of `side ** 3` molecules."""
    corners = SPACING * torch.cartesian_prod(*[torch.arange(side, dtype=torch.float64)] * 3)
    positions = (corners[:, None] + torch.tensor([[0, 0, 0], [0.76, 0.59, 0], [-0.76, 0.59, 0]]) + 1).flatten(0, 1)
    cell = side * SPACING * torch.eye(3, dtype=torch.float64)
    return torch.tensor([8, 1, 1]).repeat(side**3), positions + 0.1 * torch.rand_like(positions), cell


def mace_call(side: int) -> tuple[tuple[Any, ...], dict[str, Any]]:
    numbers, positions, cell = water(side)
    images = torch.cartesian_prod(*[torch.arange(-1.0, 2, dtype=torch.float64)] * 3)
    lengths = (positions[None, :, None] - positions[:, None, None] + images @ cell).norm(dim=-1)
    senders, receivers, image = ((lengths > 0) & (lengths < CUTOFF)).nonzero().T
    graph = {
        "positions": positions,
        "cell": cell,
        "node_attrs": (numbers[:, None] == torch.tensor([1, 8])).double(),
        "edge_index": torch.stack([senders, receivers]),
        "unit_shifts": images[image],
        "shifts": images[image] @ cell,
        "batch": torch.zeros_like(numbers),
        "ptr": torch.tensor([0, len(numbers)]),
    }
    return (graph,), {"compute_stress": True}


def ani_call(side: int) -> tuple[tuple[Any, ...], dict[str, Any]]:
    numbers, positions, cell = water(side)
    return (numbers[None], positions[None].float(), cell.float()), {}


def milliseconds(call: Callable[[], Any]) -> float:
    start, calls = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS_PER_ROUND:
        call()
        calls += 1
    return 1e3 * (time.perf_counter() - start) / calls


def compare(path: Path, args: tuple[Any, ...], kwargs: dict[str, Any], tolerance: float) -> str:
    ours, theirs = unjit.load(path, threads=THREADS), torch.jit.load(path)
    arrays = torch.utils._pytree.tree_map(Tensor.numpy, args)
    calls = [
        lambda: ours(*arrays, **kwargs),
        lambda: theirs(*torch.utils._pytree.tree_map(Tensor.detach, args), **kwargs),
    ]
    # torch optimizes a graph during its first calls.
    for _ in range(4):
        found, wanted = (call() for call in calls)
    names = ("energy", "forces", "stress")
    error = max(
        float((wanted[name].detach() - torch.tensor(found[name])).abs().max() / wanted[name].detach().abs().max())
        for name in names
    )
    assert error < tolerance, f"{path.name} differs from torch by {error:.1e}"
    rounds = zip(*([milliseconds(call) for call in calls] for _ in range(ROUNDS)), strict=True)
    times = [f"{statistics.median(each):.1f} ({min(each):.1f} to {max(each):.1f})" for each in rounds]
    return f"{times[0]} | {times[1]} | {error:.0e}"


def main(folder: Path) -> None:
    torch.set_num_threads(THREADS)
    print("| Model | Atoms | unjit | torch | Difference |")
    for name, build, call, tolerance in [("mace", build_mace, mace_call, 1e-10), ("ani", build_ani, ani_call, 1e-4)]:
        torch.manual_seed(0)
        if not (path := folder / f"{name}.pt").exists():
            build().save(path)
        for side in (2, 4):
            torch.manual_seed(0)
            print(f"| {name} | {3 * side**3} | {compare(path, *call(side), tolerance)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
