"""Models as PyTorch's quantization workflows make them."""

import pytest
import torch
from harness import assert_same, check, check_expression, saved
from torch import Tensor, nn
from torch.ao import quantization
from torch.ao.nn import qat
from torch.ao.nn.quantized import FloatFunctional
from torch.ao.nn.quantized import dynamic as nnqd
from torch.ao.quantization import quantize_fx

import unjit

ENGINES = [
    name for name in ("x86", "fbgemm", "onednn", "qnnpack") if name in torch.backends.quantized.supported_engines
]


@pytest.fixture(autouse=True)
def keep_engine():
    engine = torch.backends.quantized.engine
    yield
    torch.backends.quantized.engine = engine


def static(model: nn.Module, sample: Tensor, engine: str = "x86", per_tensor: bool = False) -> nn.Module:
    """Its weights take seven bits, so that no engine of PyTorch's saturates."""
    torch.backends.quantized.engine = engine
    model = quantization.QuantWrapper(model).eval()
    observer = quantization.MinMaxObserver if per_tensor else quantization.PerChannelMinMaxObserver
    scheme = torch.per_tensor_symmetric if per_tensor else torch.per_channel_symmetric
    weight = observer.with_args(dtype=torch.qint8, qscheme=scheme, quant_min=-64, quant_max=63)
    model.qconfig = quantization.QConfig(quantization.MinMaxObserver, weight)
    observed = quantization.prepare(model)
    observed(sample)
    return quantization.convert(observed)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.Hardswish(), nn.Conv2d(8, 8, 1))
        self.skip = FloatFunctional()

    def forward(self, x):
        return self.skip.add_relu(self.body(x), x)


def convnet() -> nn.Module:
    stem = [nn.Conv2d(3, 8, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    return nn.Sequential(*stem, Residual(), nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(72, 40))


@pytest.mark.parametrize("trace", [False, True])
@pytest.mark.parametrize("engine", ENGINES)
def test_file_of_each_engine(engine, trace):
    x = torch.randn(4, 3, 20, 20)
    file = saved(static(convnet(), x, engine), (x,) if trace else None)
    torch.backends.quantized.engine = "fbgemm"
    check(file, x, torch.randn(1, 3, 9, 31), tol=0.03, exact=0.9)


@pytest.mark.parametrize(
    ("rank", "kind"),
    [(1, nn.Conv1d), (3, nn.Conv3d), (1, nn.ConvTranspose1d), (2, nn.ConvTranspose2d), (3, nn.ConvTranspose3d)],
)
def test_scripted_convolution(rank, kind):
    x = torch.randn(3, 4, *[9] * rank)
    check(static(kind(4, 6, 3, stride=2, padding=1), x, "fbgemm", per_tensor=True), x, tol=0.02, exact=0.99)


def test_fx_model():
    x, layers = torch.randn(4, 3, 12, 12), [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.SiLU(), nn.Conv2d(8, 4, 1)]
    observed = quantize_fx.prepare_fx(nn.Sequential(*layers).eval(), quantization.get_default_qconfig_mapping(), (x,))
    observed(x)
    check(quantize_fx.convert_fx(observed), x / 2, tol=0.03, exact=0.95)


@pytest.mark.parametrize("observing", [False, True])
def test_model_that_is_still_being_trained(observing):
    """Its observers update their buffers at each call."""
    qconfig = quantization.get_default_qat_qconfig("x86")
    model = nn.Sequential(qconfig.activation(), qat.Conv2d(3, 4, 3, qconfig=qconfig), qconfig.activation())
    model(torch.randn(2, 3, 9, 9))
    if not observing:
        model.apply(quantization.disable_observer)
    check(model, *(scale * torch.randn(2, 3, 9, 9) for scale in (1, 3, 1)), tol=0.02, exact=0.98)


def test_scale_flows_through_branches_and_loops():
    source = """
    def forward(x: Tensor, rounds: int):
        q = torch.quantize_per_tensor(x, 0.05, 100, torch.quint8)
        for i in range(rounds):
            q = torch.ops.quantized.mul_scalar(q.t(), -0.5) if i % 2 == 0 else torch.ops.quantized.add_scalar(q, 0.3)
        return q, q.q_scale(), q.q_zero_point(), q.is_quantized
    """
    check(source, *((torch.randn(3, 5), rounds) for rounds in range(4)))


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
def test_dynamic_linear(dtype):
    model = quantization.quantize_dynamic(nn.Sequential(nn.Linear(37, 21)), {nn.Linear}, dtype)
    check(model, torch.randn(2, 9, 37), 3 + torch.rand(5, 37), torch.zeros(1, 37), torch.zeros(0, 37))


def test_dynamic_convolution():
    layer = nn.Conv1d(4, 6, 3)
    layer.qconfig = quantization.default_dynamic_qconfig
    check(nnqd.Conv1d.from_float(layer), torch.randn(3, 4, 50), trace=True, tol=0.02, exact=0.99)


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_dynamic_network(kind, dtype):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = kind(10, 12, 2, bidirectional=True)

        def forward(self, x):
            packed = nn.utils.rnn.pack_padded_sequence(x, torch.tensor([5, 4, 2]))
            return self.rnn(x), self.rnn(packed)[1]

    check(quantization.quantize_dynamic(Model(), {kind}, dtype), torch.randn(5, 3, 10), trace=True, tol=1e-4)


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_dynamic_cell(kind):
    check(quantization.quantize_dynamic(nn.Sequential(kind(10, 12)), {kind}), torch.randn(3, 10), trace=True, tol=1e-4)


@pytest.mark.parametrize("name", ["float_qparams_weight_only_qconfig", "float_qparams_weight_only_qconfig_4bit"])
def test_embeddings(name):
    class Tables(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.bags = nn.Embedding(30, 8), nn.EmbeddingBag(30, 8, mode="sum", include_last_offset=True)

        def forward(self, ids, offsets, weights):
            return self.words(ids), self.bags(ids, offsets, weights)

    model = Tables()
    model.words.weight = model.bags.weight
    model = quantization.quantize_dynamic(model, {"": getattr(quantization, name)})
    # The conversion leaves this at 8 bits, and so would call the wrong operator for a 4-bit table.
    model.words.dtype = model.words.weight().dtype
    ids, offsets, weights = torch.randint(30, (9,)), torch.tensor([0, 4, 4, 9]), torch.randn(9)
    ours = unjit.from_pytorch(saved(model))
    # PyTorch cannot load a 4-bit table again, nor look up its rows, so the reference is the module's bags.
    assert_same(ours(ids, offsets, weights), (model.bags(ids, torch.arange(10)), model.bags(ids, offsets, weights)))
    with pytest.raises(unjit.Error, match="index 30 is outside"):
        ours(torch.tensor([30]), torch.tensor([0, 1]), torch.ones(1))


@pytest.mark.parametrize("width", ["byte", "4bit", "2bit"])
def test_bags_of_packed_rows(width):
    table = getattr(torch.ops.quantized, f"embedding_bag_{width}_prepack")(torch.randn(20, 8))
    expression = f"torch.ops.quantized.embedding_bag_{width}_rowwise_offsets(table, ids, starts)"
    check_expression(expression, table=table, ids=torch.randint(20, (7,)), starts=torch.tensor([0, 2, 2]))


def test_weights_stay_bytes_on_disk(tmp_path):
    model = quantization.quantize_dynamic(nn.Sequential(nn.Linear(512, 512)), {nn.Linear})
    unjit.from_pytorch(torch.jit.script(model)).save(tmp_path / "model.unjit")
    assert (tmp_path / "model.unjit").stat().st_size < 1.25 * 512 * 512


def test_model_may_replace_its_weights():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nnqd.Linear(8, 4)

        def forward(self, x: Tensor, weight: Tensor, replace: bool):
            if replace:
                self.layer._packed_params.set_weight_bias(torch.quantize_per_tensor(weight, 0.03, 0, torch.qint8), None)
            return self.layer(x)

    check(Model(), *((torch.randn(2, 8), torch.randn(4, 8), replace) for replace in (False, False, True, False, True)))
