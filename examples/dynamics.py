"""Molecular dynamics with ASE on a MACE model, with no torch: `python dynamics.py mace.pt [steps]`.

It needs `pip install unjit ase`, and a model that was scripted with `e3nn.util.jit.compile` and knows hydrogen and
oxygen. It moves a few molecules of water with no thermostat, so their total energy must stay the same.
"""

import sys
from typing import Any

import numpy as np
from ase import Atoms, units
from ase.build import molecule
from ase.calculators.calculator import Calculator, all_changes
from ase.md.verlet import VelocityVerlet
from ase.neighborlist import neighbor_list
from ase.stress import full_3x3_to_voigt_6_stress

import unjit


class Mace(Calculator):  # type: ignore[misc]
    implemented_properties = ("energy", "forces", "stress")

    def __init__(self, path: str) -> None:
        super().__init__()
        self.model = unjit.load(path)
        self.cutoff, self.elements = np.array(self.model.r_max), np.array(self.model.atomic_numbers)

    def calculate(self, atoms: Atoms, properties: Any = None, system_changes: Any = all_changes) -> None:
        super().calculate(atoms, properties, system_changes)
        senders, receivers, images = neighbor_list("ijS", atoms, float(self.cutoff))
        floats = {
            "positions": atoms.positions,
            "cell": atoms.cell.array,
            "unit_shifts": images,
            "shifts": images @ atoms.cell.array,
            "node_attrs": atoms.numbers[:, None] == self.elements,
        }
        graph = {name: array.astype(self.cutoff.dtype) for name, array in floats.items()}
        graph |= {"edge_index": np.stack([senders, receivers]), "batch": np.zeros(len(atoms), np.int64)}
        found = self.model(graph | {"ptr": np.array([0, len(atoms)])}, compute_stress=True)
        stress = full_3x3_to_voigt_6_stress(found["stress"][0])
        self.results = {"energy": found["energy"].item(), "forces": found["forces"], "stress": stress}


def water(side: int) -> Atoms:
    """A periodic cube of molecules, at the density of the liquid."""
    return Atoms(molecule("H2O"), cell=[3.1] * 3, pbc=True).repeat(side)


def main(path: str, steps: str = "200") -> None:
    atoms = water(2)
    atoms.calc = Mace(path)
    spread = np.sqrt(atoms.get_masses()[:, None] * units.kB * 300)
    atoms.set_momenta(spread * np.random.default_rng(0).standard_normal((len(atoms), 3)))
    energies = []
    for _ in VelocityVerlet(atoms, 0.25 * units.fs).irun(int(steps)):
        energies.append((atoms.get_potential_energy(), atoms.get_total_energy()))
    potential, total = np.ptp(energies, axis=0)
    print(f"The potential energy ranged over {potential:.2e} eV, and the total over {total:.2e} eV.")


if __name__ == "__main__":
    main(*sys.argv[1:])
