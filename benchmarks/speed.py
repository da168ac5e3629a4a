"""Times unjit beside its peers. docs/performance.md has the method."""

import argparse
import statistics
import sys
import time
import warnings
from contextlib import ExitStack
from fnmatch import fnmatch

from suite.build import build
from suite.case import Entry, discover
from suite.engines import ENGINES
from suite.runner import ROOT, Failure, checked_worker


def time_case(entry: Entry, options: argparse.Namespace) -> dict[str, float]:
    """Seconds per call for each engine that gets the case right; the engines take turns."""
    mode = "any-shape" if options.any_shape else "speed"
    with ExitStack() as stack:
        workers = {}
        for name in options.engines:
            try:
                worker = checked_worker(name, build(entry), options.threads, "cpu", mode)
                workers[name] = stack.enter_context(worker)
            except Failure as failure:
                print(f"  {entry.name} on {name}: {str(failure)[:150]}", file=sys.stderr)
        samples: dict[str, list[float]] = {name: [] for name in workers}
        for _ in range(options.rounds):
            for name, worker in workers.items():
                time.sleep(0.25)  # lets the last engine's threads stop spinning
                samples[name].append(worker.ask("time"))
    return {name: statistics.median(times) for name, times in samples.items()}


def speed(entries: list[Entry], options: argparse.Namespace) -> None:
    print(f"ms per call, {options.threads} threads; ratio = fastest peer / unjit")
    print(f"{'case':36}" + "".join(f"{name:>13}" for name in [*options.engines, "ratio"]))
    ratios = []
    for entry in entries:
        times = time_case(entry, options)
        peers = [seconds for name, seconds in times.items() if name != "unjit"]
        ratios.append(min(peers) / times["unjit"] if peers and "unjit" in times else 0.0)
        cells = [f"{times[name] * 1e3:.3f}" if name in times else "-" for name in options.engines]
        print(f"{entry.name:36}" + "".join(f"{cell:>13}" for cell in cells) + f"{ratios[-1]:13.2f}", flush=True)
    mean = statistics.geometric_mean(ratios) if ratios and all(ratios) else 0.0
    print(f"ratio to the fastest peer: geometric mean {mean:.2f}, lowest {min(ratios, default=0):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="case names or globs, as 'spectral/*'")
    parser.add_argument("--engines", type=lambda text: text.split(","), default=list(ENGINES))
    parser.add_argument("--any-shape", action="store_true", help="gives unjit no input list")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    known = discover(ROOT / "cases")
    entries = [known[name] for name in sorted(known) if any(fnmatch(name, p) for p in options.patterns)]
    if not entries:
        parser.error(f"no case matches {options.patterns}; there are {sorted(known)}")
    speed(entries, options)


if __name__ == "__main__":
    main()
