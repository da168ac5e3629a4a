"""Random operators draw other numbers than PyTorch's, from the same distributions."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import check, check_expression, saved
from tables import lines

import unjit

DRAWS = """
    torch.rand(x.size())
    torch.rand_like(x, dtype=torch.float16)
    torch.randn_like(x)
    torch.randn(x.size(), dtype=torch.complex64).imag
    torch.randint(-3, 9, x.size())
    torch.randint_like(x, 5)
    x.to(torch.uint8).random_()
    x.clone().uniform_(-2.0, 5.0)
    x.clone().normal_(3.0, 2.0)
    torch.normal(x, x * 2)
    x.clone().log_normal_(0.5, 0.3)
    x.clone().cauchy_(1.0, 2.0)
    x.clone().exponential_(3.0)
    x.clone().geometric_(0.2)
    x.bernoulli()
    x.long().bernoulli_(0.2)
    torch.binomial(x * 0 + 90, x * 0 + 0.3)
    torch.poisson(x * 0 + 40)
    torch.poisson(x)
    torch._standard_gamma(x * 3)
    torch._sample_dirichlet(x)
    torch.randperm(x.numel())
    x[0, :6].multinomial(20000, True)
    x[0, :4].expand(20000, 4).multinomial(2)[:, 1]
    F.dropout(x, 0.3)
    F.alpha_dropout(x, 0.3, True)
    F.dropout1d(x.view(2, -1, 1), 0.6)
"""


@pytest.mark.parametrize("expression", lines(DRAWS))
def test_distribution(expression, tmp_path):
    (path := tmp_path / "draw.pt").write_bytes(saved(f"def forward(x: Tensor):\n    return {expression}"))
    x = torch.rand(200, 100)
    got, want = unjit.from_pytorch(path)(x.numpy()), torch.jit.load(path)(x).numpy()
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    # Kolmogorov and Smirnov's distance: two such samples of one distribution pass 0.025 once in 100,000 times.
    got, want = np.sort(got, None).astype(float).round(4), np.sort(want, None).astype(float).round(4)
    both = np.concatenate([got, want])
    assert np.abs(got.searchsorted(both, "right") - want.searchsorted(both, "right")).max() < 0.025 * got.size


def test_a_seed_repeats_the_draws_and_calls_do_not():
    def forward(seed: int):
        if seed > 0:
            torch.manual_seed(seed)
        return torch.stack([torch.rand(4), torch.rand(4)])

    model = unjit.from_pytorch(saved(forward))
    first, again, other, unseeded, later = (model(seed) for seed in (1, 1, 2, 0, 0))
    assert np.array_equal(first, again)
    assert len({*np.concatenate([first, other, unseeded, later]).ravel()}) == 32


def test_dropout_that_does_not_train_is_its_input():
    def forward(x: torch.Tensor):
        F.dropout(x, 0.5, False).add_(1)
        return F.dropout2d(x, 0.5, False, True), F.alpha_dropout(x, 0.5), F.dropout(x, 0.0), F.dropout(x, 1.0)

    check(forward, torch.randn(2, 3, 4, 5))


@pytest.mark.parametrize("expression", ["(x + 2).bernoulli()", "(x - 1).multinomial(1)", "torch.randint(3, 3, [1])"])
def test_wrong_parameters_are_refused(expression):
    check_expression(expression, x=torch.rand(3), raises=True)
