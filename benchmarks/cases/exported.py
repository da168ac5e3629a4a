"""Programs saved by torch.export. `core` lowers one to the Core ATen operators first."""

from _zoo import SentenceEmbedder, as_trained, image, tokens
from suite import Case, case
from torch.export import Dim, export
from torchvision import models


@case("exported/resnet18", arch="resnet18", core=False)
@case("exported/efficientnet_b0_core", arch="efficientnet_b0", core=True)
def classifier(arch: str, core: bool) -> Case:
    model, args = as_trained(models.get_model(arch), image(4, 128, 128)), (image(2, 224, 224),)
    program = export(model, args, dynamic_shapes=({0: Dim.DYNAMIC},))
    return Case(program.run_decompositions() if core else program, args)


@case("exported/minilm", core=False)
@case("exported/minilm_core", core=True)
def embedder(core: bool) -> Case:
    sizes = {0: Dim("batch"), 1: Dim("length", max=512)}
    program = export(SentenceEmbedder().eval(), tokens([40, 7, 23], 30000), dynamic_shapes=(sizes, sizes))
    return Case(program.run_decompositions() if core else program, tokens([64, 20], 30000))
