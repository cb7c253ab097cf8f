"""Turns sound into the spectrogram that Whisper's encoder takes."""

import wave

import numpy as np
from numpy.typing import NDArray

RATE, WINDOW, HOP, BANDS, SECONDS = 16000, 400, 160, 80, 30


def read_wav(path: str) -> NDArray[np.float64]:
    """A 16-bit WAV file as one channel at Whisper's rate."""
    with wave.open(path) as file:
        if file.getsampwidth() != 2:
            raise ValueError(f"{path} does not have 16-bit samples")
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        sound = samples.reshape(-1, file.getnchannels()).mean(1) / 32768
        count = len(sound) * RATE // file.getframerate()
    return np.fft.irfft(np.fft.rfft(sound), count) * count / len(sound)


def log_mel(sound: NDArray[np.floating]) -> NDArray[np.float32]:
    """The first 30 seconds as `[1, 80, 3000]`."""
    sound = np.pad(sound, (0, RATE * SECONDS))[: RATE * SECONDS]
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(sound, WINDOW // 2, "reflect"), WINDOW)
    power = np.abs(np.fft.rfft(frames[:-1:HOP] * np.hanning(WINDOW + 1)[:-1])) ** 2
    # The bands are triangles of equal area. Their scale is linear up to 1 kHz, then logarithmic.
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    pitches = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    bands = np.array([np.interp(pitches, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners])
    levels = np.log10(np.maximum(bands @ power.T, 1e-10))
    return (np.maximum(levels, levels.max() - 8)[None] / 4 + 1).astype(np.float32)
