"""From the start of a process to its first result, and its peak memory after ten more calls, for each engine."""

import argparse
import statistics
import tempfile
import time
import warnings

from suite.build import build
from suite.case import discover
from suite.engines import ENGINES
from suite.runner import ROOT, Worker


def measure(*arguments: object) -> tuple[float, int]:
    start = time.perf_counter()
    with Worker(*arguments) as worker:
        if wrong := worker.ask("check"):
            raise SystemExit(f"{arguments[0]}: {wrong}")
        return time.perf_counter() - start, worker.ask("memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", default="vision/resnet50")
    parser.add_argument("--engines", type=lambda text: text.split(","), default=list(ENGINES))
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    folder = build(discover(ROOT / "cases")[options.case])
    for name in options.engines:
        with tempfile.TemporaryDirectory() as scratch:
            arguments = (name, folder, scratch, options.threads, "cpu", "speed")
            with Worker(*arguments) as converter:
                converter.ask("convert")
            seconds, peak = map(statistics.median, zip(*(measure(*arguments) for _ in range(3)), strict=True))
            print(f"{name:12} {seconds:6.2f} s {peak / 1e6:6.0f} MB", flush=True)


if __name__ == "__main__":
    main()
