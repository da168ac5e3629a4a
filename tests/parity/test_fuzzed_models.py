"""A slice of tests/fuzz. `python -m tests.fuzz FIRST COUNT` runs more."""

from collections import Counter

import pytest
import torch
from fuzz.judge import fault
from fuzz.writer import Writer


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("first", range(0, 120, 20))
def test_random_models_give_pytorchs_results(first):
    tally = Counter()
    with torch.no_grad():
        for seed in range(first, first + 20):
            program = Writer(seed).program()
            assert fault(program, tally) is None, f"seed {seed}:\n{program}"
    assert tally["calls"] > 100
