import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from harness import assert_same
from models import classifier, in_torch

import unjit

PROGRAM = """
import ray
from pathlib import Path
from ray_folder import run_folder
ray.init(address="local", num_cpus=3, include_dashboard=False, object_store_memory=100_000_000)
assert run_folder(Path("m.unjit"), Path("in"), Path("out")) == 40
"""


def test_a_folder_runs_on_a_local_cluster(tmp_path):
    unjit.from_pytorch(classifier()).save(tmp_path / "m.unjit")
    images = torch.randn(40, 3, 8, 8)
    (tmp_path / "in").mkdir()
    for index, image in enumerate(images):
        np.save(tmp_path / f"in/{index}.npy", image)

    # Left alone, Ray listens on the network, asks cloud metadata servers where it runs, and reports its use.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    examples = Path(__file__).parents[2] / "examples"
    environment = os.environ | {
        "HOME": str(tmp_path),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "not-a-url",
        "AWS_EC2_METADATA_DISABLED": "true",
        "PYTHONPATH": os.pathsep.join([str(examples), os.environ.get("PYTHONPATH", "")]),
    }
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, check=True, timeout=600)

    results = np.stack([np.load(tmp_path / f"out/{index}.npy") for index in range(40)])
    assert_same(results, in_torch(classifier())(images))
