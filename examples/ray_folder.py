"""Runs a model over a folder of .npy files with Ray Data: `python ray_folder.py model.unjit inputs outputs`.

Each file is one input with no batch dimension, and all have one shape. On a cluster, use folders that every node sees.
"""

import sys
from pathlib import Path

import numpy as np
import ray

import unjit


class Predictor:
    """Ray makes one in each worker process, and gives it batch after batch."""

    def __init__(self, model: unjit.Model, outputs: Path) -> None:
        self.model, self.outputs = model, outputs

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        results = self.model(np.stack([np.load(path) for path in batch["item"]]))
        for path, result in zip(batch["item"], results, strict=True):
            np.save(self.outputs / Path(path).name, result)
        return batch


def run_folder(model_path: Path, inputs: Path, outputs: Path, workers: int = 2) -> int:
    """Returns how many files it ran."""
    # Ray gives each worker one CPU. The model reaches the workers as a pickle.
    model = unjit.load(model_path, threads=1)
    outputs.mkdir(parents=True, exist_ok=True)
    paths = ray.data.from_items(sorted(str(path.resolve()) for path in inputs.glob("*.npy")))
    done = paths.map_batches(
        Predictor,
        fn_constructor_args=(model, outputs.resolve()),
        batch_size=16,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers),
    )
    return done.materialize().count()


if __name__ == "__main__":
    print(run_folder(*map(Path, sys.argv[1:])), "files")
