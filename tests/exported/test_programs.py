"""Exported programs give PyTorch's results, and refuse the arguments that they were not exported for."""

import io
from collections import OrderedDict, namedtuple
from dataclasses import dataclass

import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from exporting import FREE, Function, check_both_forms, check_program, exported, refusal, saved
from harness import assert_fused, assert_same, check_expression
from torch import nn, randn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.export import Dim

import unjit

Pair = namedtuple("Pair", "low high")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


@dataclass
class Box:
    corner: torch.Tensor
    label: str | None = None


torch.export.register_dataclass(Box, serialized_type_name="tests.Box")


def test_branches_and_loops():
    def forward(self, x, y):
        by_size = torch.cond(x.size(0) > 3, lambda t: t + x.size(0), lambda t: t - 1, (x,))
        rounds, grown = torch.while_loop(
            lambda n, t: t.abs().sum() < 9, lambda n, t: (n + 1, t * 2 + y), (torch.tensor(0), x)
        )
        with torch.autocast("cpu", enabled=False):
            by_size = by_size @ y
        with torch.no_grad():
            mapped = map_rows(lambda row, other: (row * other, row.sum()), grown, y)
        return by_size, rounds, mapped, scan(lambda total, row: (total + row, total * row), torch.zeros(3), x)

    calls = [(randn(4, 3) / 9, randn(3)), (randn(2, 3) * 99, randn(3))]
    check_program(exported(Function(forward), calls[0], ({0: FREE}, None)), *calls)


def test_writes_reach_buffers_and_arguments():
    def forward(self, x):
        before = self.total.clone()
        self.total += x[x[:, 0] > 0].sum(0)
        x[:, 1].mul_(2)
        return before, x.sum().item(), x.size(0) // 2

    model = Function(forward, total=nn.Buffer(torch.zeros(3)))
    for ours in check_both_forms(model, (randn(5, 3),), (randn(8, 3),), (randn(4, 3),), sizes=({0: FREE},)):
        assert list(ours.state_dict()) == ["total"]


def test_a_model_exported_while_training_goes_on_learning_its_statistics():
    program = torch.export.export(nn.BatchNorm1d(3), (randn(4, 3),)).run_decompositions()
    ours, reference = unjit.from_pytorch(program), program.module()
    for x in randn(2, 4, 3):
        assert_same(ours(x), reference(x))
    assert_same(ours.state_dict()["running_var"], reference.running_var)


def test_containers_and_named_arguments():
    class Nested(nn.Module):
        def forward(self, batch, pair, box, *, count, mode="sum"):
            total = batch["rows"][0] + batch["rows"][1] * batch[7] + pair.high + box.corner
            return OrderedDict(ends=Pair(total.min(), total.max()), more=[total * count, None, 2.5], box=Box(total))

    args = ({"rows": [randn(2), randn(2)], 7: 3.0}, Pair(randn(1), randn(2)), Box(randn(2)))
    ours = unjit.load(saved(torch.export.export(Nested(), args, {"mode": "sum", "count": 2})))
    got, want = ours(*args, count=2), Nested()(*args, count=2)
    assert_same(
        [got["ends"].high, got["more"], got["box"].corner], [want["ends"].high, want["more"], want["box"].corner]
    )
    assert list(got) == list(want) and got["box"].label is None

    assert "input `count` must be 2 in this exported program, not 3" in refusal(ours, *args, count=3)
    assert "input `batch[7]` must be 3" in refusal(ours, {**args[0], 7: 4.0}, *args[1:])
    assert 'input `batch["rows"]` must have 2 items, not 1' in refusal(ours, {"rows": [randn(2)], 7: 3.0}, *args[1:])
    assert "input `batch` must have 2 items, not 3" in refusal(ours, {**args[0], "more": 1.0}, *args[1:])


def test_sizes_are_checked():
    def forward(self, x, y, z, count):
        return x.sum() + y.sum() + z.view(3, -1).sum(1) * count

    def call(x=(7, 5), y=(3,), z=(6,), count=4):
        return torch.ones(x), torch.ones(y), torch.ones(z), count

    rows = Dim("rows", min=3, max=8)
    program = exported(Function(forward), call(), ({0: 2 * rows + 1}, {0: rows}, {0: Dim.AUTO}, FREE))
    ours = check_program(program, call(), call(x=(17, 5), y=(8,), z=(9,), count=6))
    for args, message in [
        (call(x=(7,)), "the number of dimensions of input `args_0` must be 2"),
        (call(x=(7, 4)), "dimension 1 of input `args_0` must be 5 in this exported program, not 4"),
        (call(x=(9, 5)), "given dimension 0 of input `args_1`, dimension 0 of input `args_0` must be 7"),
        (call(x=(19, 5), y=(9,)), "dimension 0 of input `args_0` must be at most 17"),
        (call(x=(5, 5), y=(2,)), "dimension 0 of input `args_0` must be at least 7"),
        (call(z=(7,)), "this exported program needs"),
    ]:
        assert message in refusal(ours, *args)


def test_an_assertion_on_data_is_kept():
    def forward(self, x):
        count = x.item()
        torch._check(count >= 2)
        return torch.ones(count)

    ours = check_program(exported(Function(forward), (torch.tensor(3),)), (torch.tensor(5),))
    assert ">= 2" in refusal(ours, torch.tensor(1))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads, self.up, self.down = nn.Linear(8, 24), nn.Linear(8, 16), nn.Linear(16, 8, bias=False)
        self.norm = nn.RMSNorm(8)
        nn.init.normal_(self.norm.weight)

    def forward(self, x, visible):
        query, key, value = self.heads(self.norm(x)).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        masked = F.scaled_dot_product_attention(query, key, value, visible)
        causal = F.scaled_dot_product_attention(masked, key, value, is_causal=True, scale=0.3)
        mixed = F.dropout(F.hardswish(self.up(causal.transpose(1, 2).flatten(2))), training=False)
        return x + self.down(mixed), F.hardsigmoid(self.up(x))


def test_a_decomposed_program_fuses_as_the_whole_one_does():
    # A query that sees no key gets zeros.
    calls = [
        (randn(batch, length, 8), torch.ones(length, length).tril(-1).bool()) for batch, length in [(2, 5), (1, 3)]
    ]
    whole, decomposed = check_both_forms(Block(), *calls, sizes=({0: FREE, 1: FREE}, {0: FREE, 1: FREE}))

    def heavy_steps(model):
        steps = [step for step, _ in model._replays((calls[0][0].numpy(), calls[0][1].numpy()))]
        return [
            step for step in steps if step.startswith(("packed", "constant", "attention", "matmul", "map", "clone"))
        ]

    assert_fused(decomposed, calls[0], "attention", "packed_linear")
    assert heavy_steps(decomposed) == heavy_steps(whole)


def test_products_that_only_look_decomposed_keep_their_meaning():
    def forward(self, x, y):
        regrouped = torch.mm(x.view(4, 6), y[0].reshape(6, 2)).view(2, 2, 2)
        across_batches = torch.bmm(x.view(2, 4, 3), y.view(2, 3, 4)).view(1, 2, 4, 4)
        return regrouped, across_batches, x[:, None] @ y.mT[None].mT.mT

    check_both_forms(Function(forward), (randn(2, 3, 4), randn(2, 3, 4)))


def test_the_operators_that_decompositions_leave():
    def forward(self, x):
        spectrum, square = torch.fft.rfft2(x, norm="ortho"), x @ x.T + torch.eye(4)
        transforms = (
            spectrum,
            torch.fft.irfft2(spectrum, (4, 5)),
            torch.fft.fft(x),
            torch.fft.ifft(spectrum, norm="forward"),
        )
        linalg = torch.linalg
        factored = linalg.det(square), linalg.slogdet(square)[1], linalg.eigvalsh(square), linalg.svdvals(x)
        return transforms, factored, linalg.solve(square, x), linalg.inv(square), self.bilinear(x, x)

    call = (randn(4, 5),)
    check_program(exported(Function(forward, bilinear=nn.Bilinear(5, 5, 2)), call).run_decompositions(), call, tol=1e-4)


def test_one_layer_of_an_lstm():
    layer = "torch.mkldnn_rnn_layer(x, a, b, c, d, h, h * 2, reverse, [], 2, 5, 1, True, False, False, False)[:3]"
    weights = dict(zip("abcd", (weight.detach() for weight in nn.LSTM(4, 5).parameters()), strict=True))
    for reverse in (False, True):
        check_expression(layer, x=randn(3, 2, 4), h=randn(1, 2, 5), reverse=reverse, **weights)


def test_quantization_around_a_layer():
    def forward(self, x):
        ops, limits = torch.ops.quantized_decomposed, (-128, 127, torch.int8)
        by_channel = ops.quantize_per_channel(x, self.scales, self.zeros, 1, *limits)
        whole = ops.quantize_per_tensor(x, 0.01, 100, *limits)
        by_tensor = ops.quantize_per_tensor.tensor(x, self.scales[0], self.zeros[0], *limits)
        restored = ops.dequantize_per_channel(by_channel, self.scales, None, 1, *limits)
        return by_channel, by_tensor, restored, ops.dequantize_per_tensor(whole, 0.01, 100, *limits)

    call, parameters = (randn(2, 3, 4),), {"scales": torch.rand(3) / 20, "zeros": torch.tensor([5, 0, -9])}
    check_program(exported(Function(forward, **parameters), call), call)


def test_what_is_missing_is_named_with_its_line_and_a_converter_supplies_it():
    @torch.library.custom_op("exported_tests::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    double.register_fake(torch.empty_like)

    class Custom(nn.Module):
        def forward(self, x):
            return double(x)

    x = randn(3)
    file = saved(exported(Custom(), (x,)))
    assert "exported_tests::double" in refusal(unjit.load, file) and "return double(x)" in refusal(unjit.load, file)
    converters = {"exported_tests::double(Tensor x) -> Tensor": lambda b, x: x * 2}
    assert_same(unjit.from_pytorch(io.BytesIO(file), custom_convert_map=converters)(x), x * 2)


def test_autocast_is_refused_with_the_way_round_it():
    def forward(self, x):
        with torch.autocast("cpu"):
            return x @ x

    call = (torch.eye(3) / 3,)
    program = exported(Function(forward), call)
    assert "`torch.autocast`, unless the program is saved after `run_decompositions()`" in refusal(
        unjit.load, saved(program)
    )
    check_program(program.run_decompositions(), call)
