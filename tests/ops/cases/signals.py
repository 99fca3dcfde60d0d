"""Fourier transforms and audio, and the recurrent cells and decoders of speech models."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from recording import Case, op, refused, values

AUDIO = values(90, 2, low=-1, high=1)


def fourier() -> Iterator[Case]:
    for length in [1, 12, 17, 37]:  # The last has a factor that is too large for the direct way.
        yield op("FFT", values(length, dtype=np.complex64))
        yield op("IFFT", values(length, dtype=np.complex128))
        yield op("RFFT", values(2, 37), [length])
        yield op("IRFFT", values(19, dtype=np.complex64), [length])
    for name in ["FFT2D", "IFFT2D", "FFT3D", "IFFT3D"]:
        yield op(name, values(2, 3, 4, dtype=np.complex64))
    yield op("RFFT2D", values(2, 4, 5), [3, 4])
    yield op("RFFT3D", values(2, 3, 5), [2, 3, 5])
    yield op("IRFFT2D", values(4, 3, dtype=np.complex64), [3, 5])
    yield op("IRFFT3D", values(2, 3, 3, dtype=np.complex64), [2, 3, 4])
    yield refused(op("RFFT", values(4), [8]))


def audio() -> Iterator[Case]:
    wav = tf.audio.encode_wav(AUDIO[:6], 8000).numpy()
    yield op("EncodeWav", AUDIO[:6] * 2, 8000)
    yield op("DecodeWav", wav)
    yield op("DecodeWav", wav, desired_channels=3, desired_samples=8)
    yield refused(op("DecodeWav", wav[:-3]))
    yield op("AudioSpectrogram", AUDIO, window_size=12, stride=30)
    yield op("AudioSpectrogram", AUDIO, window_size=16, stride=70, magnitude_squared=True)
    yield op("Mfcc", values(1, 2, 129, low=0), 16000)
    yield op("Mfcc", values(1, 1, 33, low=0), 8000, filterbank_channel_count=8, dct_coefficient_count=5)


def cells() -> Iterator[Case]:
    state = [values(2, 2), values(2, 2, high=1)]
    weights = [values(5, 8, low=-1, high=1), values(2), values(2, high=2), values(2, high=3), values(8)]
    yield op("LSTMBlockCell", values(2, 3), *state, *weights, use_peephole=True, cell_clip=1.0)
    yield op("BlockLSTM", np.int64(3), values(3, 2, 3), *state, *weights)
    yield op("BlockLSTMV2", np.int64(3), values(3, 2, 3), *state, *weights, use_peephole=True)
    yield op("GRUBlockCell", values(2, 3), state[0], values(5, 4), values(5, 2), values(4), values(2))
    yield refused(op("GRUBlockCell", values(2, 3), state[0], values(4, 4), values(5, 2), values(4), values(2)))


def decoders() -> Iterator[Case]:
    logits = values(12, 3, 4, low=-2, high=2)
    yield op("CTCGreedyDecoder", logits, [12, 0, 7], merge_repeated=True)
    yield op("CTCGreedyDecoder", logits, [12, 3, 7], blank_index=1)
    yield op("CTCBeamSearchDecoder", logits, [12, 5, 9], beam_width=3, top_paths=2)
    yield op("CTCBeamSearchDecoder", logits, [12, 12, 12], beam_width=20, top_paths=4, merge_repeated=False)
    yield refused(op("CTCGreedyDecoder", logits, [13, 1, 1]))


def cases() -> Iterator[Case]:
    for family in [fourier, audio, cells, decoders]:
        yield from family()
