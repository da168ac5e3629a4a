"""Builds the stand-ins for cuBLASLt and cuDNN, against the real ones that torch's packages bring."""

import os
import subprocess
from pathlib import Path

import nvidia

SOURCES = Path(__file__).with_name("libraries")


def build(folder: Path) -> dict[str, str]:
    """Returns the environment in which unjit uses them."""
    packages = Path(nvidia.__path__[0])
    headers = [f"-isystem{path}" for path in (SOURCES, packages / "cu13/include", packages / "cudnn/include")]
    options = ["-O2", "-Wall", "-Werror", "-Wno-deprecated-declarations", "-shared", "-fPIC", "-Wl,--no-as-needed"]
    for name, real in [("blas", "cu13/lib/libcublasLt.so.13"), ("dnn", "cudnn/lib/libcudnn.so.9")]:
        linked = [packages / real, f"-Wl,-rpath,{(packages / real).parent}", os.environ["UNJIT_CUDA_DRIVER"], "-lm"]
        subprocess.run(["cc", *options, *headers, SOURCES / f"{name}.c", *linked, "-o", folder / name], check=True)
    paths = {"UNJIT_CUBLAS": str(folder / "blas"), "UNJIT_CUDNN": str(folder / "dnn")}
    return paths | {"UNJIT_CUDA_BLAS": "on", "UNJIT_CUDA_DNN": "on"}
