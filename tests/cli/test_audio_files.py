import struct
import wave
from pathlib import Path

import numpy as np
import pytest
from harness import assert_same, saved
from PIL import Image
from test_command import folder, unjit  # noqa: F401 (`folder` is a fixture)

SAME = "def forward(x: Tensor):\n    return x"
RAMP = np.array([[-1, -0.5, 0, 0.25], [0.75, 0.5, 0.125, -0.25]], np.float32)


def write_integers(name: str, channels: np.ndarray, width: int, rate: int = 8000) -> None:
    whole = (channels.T.astype(np.float64) * 2 ** (8 * width - 1)).astype(np.int64) + (128 if width == 1 else 0)
    with wave.open(name, "wb") as file:
        file.setparams((len(channels), width, rate, 0, "NONE", ""))
        file.writeframes(b"".join(int(n).to_bytes(width, "little", signed=width > 1) for n in whole.flat))


def read_floats(name: str) -> tuple[int, np.ndarray]:
    file = Path(name).read_bytes()
    encoding, channels, rate = struct.unpack_from("<HHI", file, file.index(b"fmt ") + 8)
    assert encoding == 3 and struct.unpack_from("<I", file, 4)[0] == len(file) - 8
    return rate, np.frombuffer(file, "<f4", offset=file.index(b"data") + 8).reshape(-1, channels).T


def test_every_sample_format_is_read_and_keeps_its_rate():
    Path("in").mkdir()
    for width in (1, 2, 3, 4):
        write_integers(f"in/{width}.wav", RAMP, width, 1000 * width)
    for width in (4, 8):
        # An extensible header, with floats as its format.
        header = struct.pack("<HHIIHHHHIH14x", 0xFFFE, 2, 1100 * width, 0, 2 * width, 8 * width, 22, 8 * width, 3, 3)
        data = RAMP.T.astype(f"<f{width}").tobytes()
        body = b"WAVEfmt " + struct.pack("<I", len(header)) + header + b"data" + struct.pack("<I", len(data)) + data
        Path(f"in/{1.1 * width:.1f}.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    unjit("run m.pt -i in -o out --format wav", saved(SAME))
    results = sorted(Path("out").iterdir())
    assert len(results) == 6
    for path in results:
        assert_same(read_floats(path), (round(float(path.stem) * 1000), RAMP), tol=0)


def test_mono_is_a_vector_if_the_input_list_says_so():
    write_integers("a.wav", RAMP[:1], 2)
    assert "float32[1, 4]" in unjit("run m.pt -i a.wav", saved(SAME))
    unjit("convert m.pt -i audio=samples")
    assert "float32[4]" in unjit("run m.unjit -i a.wav")


def test_audio_from_an_array_needs_a_rate():
    np.save("a.npy", RAMP[None] * 3)
    assert "--sample-rate" in unjit("run m.pt -i a.npy -o b.wav", saved(SAME), status=2)
    unjit("run m.pt -i a.npy -o b.wav --sample-rate 44100")
    assert_same(read_floats("b.wav"), (44100, RAMP * 3), tol=0)


def test_a_matrix_becomes_a_picture():
    np.save("a.npy", np.array([[[-10, 41, -np.inf], [245, np.nan, np.inf]]]))
    unjit("run m.pt -i a.npy -o b.png", saved(SAME))
    assert np.asarray(Image.open("b.png")).tolist() == [[255, 0, 255], [0, 51, 0]]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("-i random:2,3,4 -o b.png", 2, "float32[2, 3, 4], not one real matrix"),
        ("-i random:3,4:complex64 -o b.wav", 2, "not one real matrix"),
        ("-i a.wav", 1, "not a WAV file"),
    ],
)
def test_refusals(line, status, message):
    Path("a.wav").write_text("words")
    assert message in unjit(f"run m.pt {line}", saved(SAME), status)
