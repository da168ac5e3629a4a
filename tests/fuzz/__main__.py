"""Seeded random programs, run in unjit beside PyTorch. They aim at each fused pattern and its near misses.

    python -m tests.fuzz FIRST_SEED COUNT [--seconds S]

Each program is scripted, frozen or traced, then called with several shapes and layouts on one instance, with 1 and with
2 threads. A failure is shrunk and printed. The exit status is 1 if any program is wrong, is refused, crashes or hangs.
"""

import argparse
import collections
import contextlib
import faulthandler
import math
import multiprocessing
import sys
import time
import warnings

import torch

from .judge import fault, shrunk
from .writer import Writer

HANG_SECONDS = 60


def work(seeds, end, pipe):
    for seed in seeds:
        if time.monotonic() > end:
            break
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        program, tally = Writer(seed).program(), collections.Counter()
        if found := fault(program, tally):
            program, (kind, description) = shrunk(program, found)
            print(f"seed {seed}: {kind}: {description[:600]}\n{program}", flush=True)
            tally[kind] += 1
        pipe.send(tally)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no program after this long")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    faulthandler.enable()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    seed, last, end = options.first, options.first + options.count, time.monotonic() + options.seconds
    tally, context = collections.Counter(wrong=0, refused=0, crashed=0), multiprocessing.get_context("fork")
    # A child runs the programs, so that a crash or a hang costs one seed.
    while seed < last and time.monotonic() < end:
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=work, args=(range(seed, last), end, writer))
        child.start()
        writer.close()
        with contextlib.suppress(EOFError):
            while True:
                tally.update(reader.recv())
                seed += 1
        child.join()
        if child.exitcode:
            print(f"seed {seed}: crashed or hung, with status {child.exitcode}", flush=True)
            tally["crashed"] += 1
            seed += 1
    print(
        f"{seed - options.first} programs from seed {options.first}: "
        + ", ".join(f"{n} {kind}" for kind, n in tally.items())
    )
    return int(tally["wrong"] + tally["refused"] + tally["crashed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
