"""python -m tests.suites SUITE [GLOB]...

operators: op_db's samples, traced, in each dtype. modules: module_db's, scripted and traced, in eval mode.
errors: op_db's bad calls, and valid ones with a shape or an index spoilt. Where torch raises, so must unjit.
layouts: the strides of results, and what they share memory with.
The reference is torch running the saved file. Left out: what it cannot save, and random or uninitialized results.
"""

import argparse
import sys
from collections import Counter

import torch

from .cases import SUITES
from .judge import DTYPES, verdicts

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("suite", choices=SUITES)
parser.add_argument("globs", nargs="*", default=["*"], help="entries to run, such as 'linalg.*' or 'nn.Conv*'")
parser.add_argument("--dtypes", nargs="+", choices=DTYPES, help="default: all, or float32 for errors and layouts")
parser.add_argument("--samples", type=int, default=4, help="for each entry and dtype")
options, total = parser.parse_args(), Counter()
torch.set_num_threads(1)
for kind, text in verdicts(options.suite, options.globs, options.dtypes, options.samples):
    total[kind] += 1
    if kind not in ("started", "passed"):
        print(kind, text, flush=True)
print(" / ".join(f"{total[kind]} {kind}" for kind in ("passed", "refused", "wrong", "crashed")))
sys.exit(bool(total["wrong"] or total["crashed"] or not total["passed"]))
