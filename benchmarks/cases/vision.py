"""Image classifiers."""

import torch
from _zoo import as_trained, image, pretrained_resnet, trace
from suite import Case, case
from torch import nn
from torchvision import models


def classify(model: nn.Module, size: int, scripted: bool, other: tuple[int, int] = (96, 131)) -> Case:
    """One image of the usual size, then a batch of another size."""
    calls = [(image(1, size, size),), (image(2, *other),)]
    return Case(torch.jit.script(model) if scripted else trace(model, *calls[0]), calls)


@case("vision/resnet50")
def resnet50() -> Case:
    model = models.resnet50().eval()
    model.load_state_dict(pretrained_resnet("resnet50").state_dict())
    return classify(model, 224, scripted=False)


@case("vision/mobilenet_v2", arch="mobilenet_v2", scripted=False)
@case("vision/efficientnet_b0", arch="efficientnet_b0", scripted=False)
def classifier(arch: str, scripted: bool) -> Case:
    return classify(as_trained(models.get_model(arch), image(4, 128, 128)), 224, scripted)


@case("vision/vit_small")
def vit_small() -> Case:
    import timm

    model = as_trained(timm.create_model("vit_small_patch16_224"))
    return classify(model, 224, scripted=False, other=(224, 224))
