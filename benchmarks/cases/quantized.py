"""Static and dynamic int8 models."""

import torch
from _zoo import SentenceEmbedder, as_trained, image, pretrained_resnet, tokens, trace, traced
from suite import Case, case
from torch import nn
from torch.ao import quantization
from torchvision import models


@torch.no_grad()
def classify(model: nn.Module, tol: float) -> Case:
    model.fuse_model()
    model.qconfig = quantization.get_default_qconfig("x86")
    observed = quantization.prepare(model.eval())
    observed(image(8, 160, 160))
    return traced(quantization.convert(observed), image(1, 224, 224), tol=tol)


@case("quantized/resnet18")
def resnet18() -> Case:
    model = models.quantization.resnet18().eval()
    model.load_state_dict(pretrained_resnet("resnet18").state_dict())
    return classify(model, tol=0.06)


@case("quantized/mobilenet_v2")
def mobilenet_v2() -> Case:
    return classify(as_trained(models.quantization.mobilenet_v2(), image(4, 128, 128)), tol=0.07)


@case("quantized/dynamic_minilm")
def dynamic_minilm() -> Case:
    model = quantization.quantize_dynamic(SentenceEmbedder().eval(), {nn.Linear})
    # A change in the last bit of a norm moves the result by 0.2.
    return Case(trace(model, *tokens([40, 17, 23], 30000)), tokens([128], 30000), tol=0.25)
