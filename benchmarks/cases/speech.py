"""A speech encoder."""

from _zoo import speech, traced
from suite import Case, case
from torch import Tensor, nn


class First(nn.Module):
    """The first field of a transformers model's result."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)[0]


@case("speech/whisper_tiny_encoder")
def whisper_tiny_encoder() -> Case:
    """It takes 30 s of audio exactly. PyTorch's own float32 result is 7e-5 from its float64 one."""
    from transformers import WhisperFeatureExtractor, WhisperModel

    features = WhisperFeatureExtractor()(speech(1, 30 * 16000)[0].numpy(), sampling_rate=16000, return_tensors="pt")
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return traced(First(encoder), features.input_features, tol=5e-4)
