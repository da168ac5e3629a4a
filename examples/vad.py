"""Finds the speech in 16 kHz audio with Silero VAD: `python vad.py silero_vad.jit voice.npy`."""

import sys

import numpy as np

import unjit

model = unjit.load(sys.argv[1])
audio = np.load(sys.argv[2])

# The model keeps its state from one chunk of 512 samples to the next.
starts = range(0, audio.shape[1] - 511, 512)
speech = [start / 16000 for start in starts if model(audio[:, start : start + 512], 16000).item() > 0.5]
print(f"speech from {speech[0]:.1f} s to {speech[-1]:.1f} s" if speech else "no speech")
