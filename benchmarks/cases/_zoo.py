"""Makes models with random weights behave like trained ones, and gives them plausible inputs."""

from typing import Any

import torch
from suite import Case
from torch import Tensor, nn

NORMS = (nn.modules.batchnorm._BatchNorm, nn.LayerNorm, nn.GroupNorm)


def photo(batch: int, height: int, width: int) -> Tensor:
    """Images in [0, 1] with detail at several scales, so that two of them differ even after pooling."""
    layers = [torch.randn(batch, 3, n, n) for n in (1, 3, 9, 27)]
    mixed = sum(nn.functional.interpolate(layer, (height, width), mode="bilinear") for layer in layers)
    return (0.7 * mixed + 0.2 * torch.randn(batch, 3, height, width)).sigmoid()


def image(batch: int, height: int, width: int) -> Tensor:
    """A photo, normalized as a classifier expects."""
    return (photo(batch, height, width) - 0.45) / 0.225


def speech(batch: int, samples: int) -> Tensor:
    """Harmonics of a gliding pitch in noise, at 16 kHz."""
    t = torch.arange(samples) / 16000
    phase = 2 * torch.pi * (100 + 100 * torch.rand(batch, 1)) * (t + 0.02 * torch.sin(9 * t))
    buzz = sum(torch.rand(batch, 1) * torch.sin(k * phase) / k for k in range(1, 16))
    return 0.3 * buzz * torch.sin(7 * t + torch.rand(batch, 1)).abs() + 0.02 * torch.randn(batch, samples)


def tokens(lengths: list[int], vocabulary: int) -> tuple[Tensor, Tensor]:
    """Token ids and their attention mask, padded on the right with zeros."""
    mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
    return torch.randint(vocabulary // 10, vocabulary, mask.shape) * mask, mask


@torch.no_grad()
def as_trained(model: nn.Module, *sample: Any) -> nn.Module:
    """Moves constant parameters off their initial values, and fits the batch norms to `model(*sample)`.

    Otherwise an engine could drop a bias, a scale or a whole residual branch and still pass.
    """
    for module in model.eval().modules():
        for name, parameter in module.named_parameters(recurse=False):
            if isinstance(module, NORMS):
                parameter.uniform_(*((0.6, 1.0) if name == "weight" else (0.0, 0.6)))
            elif parameter.numel() > 1 and parameter.min() == parameter.max():
                parameter.add_(0.1 * torch.randn_like(parameter))

    def fit(norm: nn.Module, args: tuple) -> None:
        variance, mean = torch.var_mean(args[0].transpose(0, 1).flatten(1), 1, correction=0)
        norm.running_mean.copy_(0.8 * mean)
        norm.running_var.copy_(variance + 0.3 * variance.mean() + 0.2 * mean**2)

    hooks = [m.register_forward_pre_hook(fit) for m in model.modules() if isinstance(m, NORMS[0])]
    if hooks:
        model(*sample)
    for hook in hooks:
        hook.remove()
    return model


@torch.no_grad()
def trace(model: nn.Module, *example: Any) -> torch.jit.ScriptModule:
    return torch.jit.trace(model.eval(), example, strict=False, check_trace=False)


def traced(model: nn.Module, *args: Any, tol: float = 1e-4) -> Case:
    """The model, traced on the arguments that it is timed on."""
    return Case(trace(model, *args), args, tol)


def pretrained_resnet(name: str) -> nn.Module:
    """The ImageNet weights that timm publishes; their names are torchvision's."""
    import timm

    return timm.create_model(f"{name}.a1_in1k", pretrained=True).eval()


class SentenceEmbedder(nn.Module):
    """all-MiniLM-L6-v2 with its real weights, mean pooling and normalization."""

    def __init__(self) -> None:
        super().__init__()
        from transformers import AutoModel

        name = "sentence-transformers/all-MiniLM-L6-v2"
        self.encoder = AutoModel.from_pretrained(name, attn_implementation="sdpa")

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        hidden, weights = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state, mask[..., None].float()
        return nn.functional.normalize((hidden * weights).sum(1) / weights.sum(1).clamp(min=1e-9))
