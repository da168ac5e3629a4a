"""Measures C++ programs on an installed unjit and on libtorch: compare.py PREFIX [build] [size] [compile] [run]

With no steps named, it takes them all. `size` and `run` use the programs that `build` has left in the prefix.
"""

import math
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).parent
PREFIX = Path(sys.argv[1]).resolve()


def package(name: str) -> Path:
    spec = find_spec(name)
    assert spec and spec.origin, f"{name} is not installed"
    return Path(spec.origin).parent


def flags(root: Path, *others: str) -> list[str]:
    return [f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", *others]


FLAGS = {
    "unjit": flags(PREFIX, "-std=c++17", "-DWITH_UNJIT", "-lunjit"),
    "libtorch": flags(package("torch"), "-std=c++20", "-ltorch_cpu", "-lc10"),
}
SILERO = package("silero_vad") / "data/silero_vad.jit"


def compare(title: str, rounds: int, measure: Callable[[str], float]) -> None:
    """The two take turns, so that a change in the machine's speed touches both."""
    figures = [{engine: measure(engine) for engine in FLAGS} for _ in range(rounds)]
    for engine in FLAGS:
        own = [each[engine] for each in figures]
        print(f"{title}, {engine}: {statistics.median(own):.3g} ({min(own):.3g} to {max(own):.3g})", flush=True)


def seconds(*command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def compile_program(name: str, engine: str, *options: str) -> float:
    return seconds("c++", "-pthread", *options, HERE / f"{name}.cpp", "-o", PREFIX / f"{name}-{engine}", *FLAGS[engine])


def silero(engine: str, calls: int) -> list[float]:
    return [float(line) for line in subprocess.check_output([PREFIX / f"silero-{engine}", SILERO, str(calls)]).split()]


def size() -> None:
    """Of each library that the Silero program loads, apart from the system's."""
    for engine in FLAGS:
        loaded = re.findall(r"=> (\S+)", subprocess.check_output(["ldd", PREFIX / f"silero-{engine}"], text=True))
        own = [Path(path) for path in loaded if not path.startswith(("/lib", "/usr/lib"))]
        print(f"MB, {engine}:", ", ".join(f"{path.name} {path.stat().st_size / 1e6:.1f}" for path in own))


def run() -> None:
    assert math.isclose(silero("unjit", 0)[0], silero("libtorch", 0)[0], abs_tol=1e-4)
    compare("ms to the first result", 7, lambda engine: 1e3 * seconds(PREFIX / f"silero-{engine}", SILERO, "0"))
    compare("µs for a call", 5, lambda engine: silero(engine, 1000)[-1])


STEPS: dict[str, Callable[[], object]] = {
    "build": lambda: [compile_program("silero", engine, "-O2") for engine in FLAGS],
    "size": size,
    "compile": lambda: compare("s to compile host.cpp", 2, lambda engine: compile_program("host", engine)),
    "run": run,
}

if __name__ == "__main__":
    for step in sys.argv[2:] or STEPS:
        STEPS[step]()
