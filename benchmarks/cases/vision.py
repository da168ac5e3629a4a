"""Image classifiers."""

from _zoo import as_trained, image, pretrained_resnet, traced
from suite import Case, case
from torchvision import models


@case("vision/resnet50")
def resnet50() -> Case:
    model = models.resnet50().eval()
    model.load_state_dict(pretrained_resnet("resnet50").state_dict())
    return traced(model, image(1, 224, 224))


@case("vision/mobilenet_v2", arch="mobilenet_v2")
@case("vision/efficientnet_b0", arch="efficientnet_b0")
def classifier(arch: str) -> Case:
    return traced(as_trained(models.get_model(arch), image(4, 128, 128)), image(1, 224, 224))


@case("vision/vit_small")
def vit_small() -> Case:
    import timm

    model = as_trained(timm.create_model("vit_small_patch16_224"))
    return traced(model, image(1, 224, 224))
