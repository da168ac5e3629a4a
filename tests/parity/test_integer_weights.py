"""Products with weights of 8 or 4 bits, and the recurrent cells of `torch.jit.quantized`."""

import pytest
import torch
from harness import check, check_expression, saved

import unjit

TOLERANCES = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_eight_bits(dtype):
    x, weight, scales = torch.randn(3, 32), torch.randint(-128, 128, (8, 32), dtype=torch.int8), torch.rand(8) / 50
    arguments = {"x": x.to(dtype), "weight": weight, "scales": scales.to(dtype)}
    check_expression("torch._weight_int8pack_mm(x, weight, scales)", **arguments, tol=TOLERANCES[dtype])


@pytest.mark.parametrize(("rows", "dtype"), [(16, torch.float32), (64, torch.float16), (112, torch.bfloat16)])
def test_four_bits(rows, dtype):
    """The rows make a short block, whole blocks, and both."""
    source = """
    def forward(x: Tensor, weight: Tensor, parameters: Tensor):
        packed = torch._convert_weight_to_int4pack_for_cpu(weight, 2)
        return packed, torch._weight_int4pack_mm_for_cpu(x, packed, 32, parameters)
    """
    weight = torch.randint(16, (rows, 64), dtype=torch.int32)
    check(source, (torch.randn(3, 64).to(dtype), weight, torch.randn(2, rows, 2).to(dtype)), tol=TOLERANCES[dtype])


@pytest.mark.parametrize(("cpu", "partner"), [("default", 1), ("avx2", 16), ("avx512", 32)])
def test_four_bits_as_another_cpu_packs_them(cpu, partner, monkeypatch):
    file = saved("def forward(weight: Tensor):\n return torch._convert_weight_to_int4pack_for_cpu(weight, 2)")
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", cpu)
    weight = torch.zeros(64, 2, dtype=torch.int32)
    weight[0, 0], weight[partner, 0] = 0x3, 0xA
    assert unjit.from_pytorch(file, loader="native")(weight).flatten().tolist() == [0xA3] + [0] * 63


@pytest.mark.parametrize(("cell", "gates"), [("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1)])
def test_an_old_quantized_cell(cell, gates):
    source = f"""
    def forward(x: Tensor, h: Tensor, a: Tuple[Tensor, Tensor, float, int], b: Tuple[Tensor, Tensor, float, int],
                bias: Tensor):
        packed = torch.fbgemm_pack_quantized_matrix(a[0]), torch.fbgemm_pack_quantized_matrix(b[0])
        return torch.quantized_{cell}_cell(x, {"[h, -h]" if cell == "lstm" else "h"}, a[0], b[0], bias, bias * 2,
                                           packed[0], packed[1], a[1], b[1], a[2], b[2], a[3], b[3])
    """
    # With 7 bits, the 16-bit sums of PyTorch's AVX2 kernel cannot saturate.
    weights = [torch.randint(-64, 64, (gates * 4, width), dtype=torch.int8) for width in (6, 4)]
    layers = [(weight, (weight.sum(1) - 3 * weight.size(1)).int(), 0.01, 3) for weight in weights]
    check(source, (torch.randn(2, 6), torch.randn(2, 4), *layers, torch.randn(gates * 4)), tol=1e-4)
