"""Makes a signal that a voice detector takes for speech between two silences: `python voice.py voice.npy`."""

import sys

import numpy as np

RATE = 16000
#: The first three formants of four vowels, in hertz.
VOWELS = np.array([[730, 1090, 2440], [270, 2290, 3010], [570, 840, 2410], [530, 1840, 2480]])


def voice(seconds: float = 2.0, silence: float = 0.5) -> np.ndarray:
    """Four syllables a second: the harmonics of a wavering pitch, shaped by a vowel that keeps changing."""
    time = np.arange(int(seconds * RATE)) / RATE
    pitch = 125 + 20 * np.sin(2 * np.pi * 1.3 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    formants = [np.interp(time * 4, np.arange(len(VOWELS)), column, period=len(VOWELS)) for column in VOWELS.T]
    sound = sum(
        np.sin(harmonic * phase) / harmonic * sum(1 / np.hypot(1, (harmonic * pitch - f) / 60) for f in formants)
        for harmonic in range(1, 30)
    )
    sound *= 0.5 / np.abs(sound).max() * np.abs(np.sin(4 * np.pi * time)) ** 0.5
    signal = np.pad(sound, int(silence * RATE))
    return (signal + 0.002 * np.random.default_rng(0).standard_normal(len(signal))).astype(np.float32)


if __name__ == "__main__":
    np.save(sys.argv[1], voice(seconds=1.0)[None])
