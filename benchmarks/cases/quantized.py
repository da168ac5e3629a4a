"""Static and dynamic int8 models."""

import torch
from _zoo import SentenceEmbedder, as_trained, image, pretrained_resnet, tokens, trace
from suite import Case, case
from torch import Tensor, nn
from torch.ao import quantization
from torchvision import models

PER_CHANNEL = quantization.get_default_qconfig("x86")


@torch.no_grad()
def int8(model: nn.Module, sample: Tensor, qconfig: quantization.QConfig = PER_CHANNEL) -> nn.Module:
    model.qconfig = qconfig
    observed = quantization.prepare(model.eval())
    observed(sample)
    return quantization.convert(observed)


def classify(model: nn.Module, scripted: bool, tol: float) -> Case:
    model.fuse_model()
    calls = [(image(1, 224, 224),), (image(1, 224, 224),), (image(2, 160, 193),)]
    model = int8(model, image(8, 160, 160))
    return Case(torch.jit.script(model) if scripted else trace(model, *calls[0]), calls, tol=tol)


@case("quantized/resnet18")
def resnet18() -> Case:
    model = models.quantization.resnet18().eval()
    model.load_state_dict(pretrained_resnet("resnet18").state_dict())
    return classify(model, scripted=False, tol=0.06)


@case("quantized/mobilenet_v2", arch="mobilenet_v2", scripted=False, tol=0.07)
def classifier(arch: str, scripted: bool, tol: float, **options: bool) -> Case:
    model = as_trained(models.get_model(f"quantized_{arch}", **options), image(4, 128, 128))
    return classify(model, scripted, tol)


@case("quantized/dynamic_minilm")
def dynamic_minilm() -> Case:
    calls = [tokens(lengths, 30000) for lengths in ([128], [128], [40, 17, 23])]
    model = quantization.quantize_dynamic(SentenceEmbedder().eval(), {nn.Linear})
    return Case(trace(model, *calls[2]), calls, tol=0.25)  # a last-bit change in a norm moves the result by 0.2
