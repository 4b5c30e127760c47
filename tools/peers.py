"""Published libraries' MUSIC on the benchmark scene: told the count, on a 2 degree grid, with all
that can be prepared beforehand left out of the time. They come with the [benchmark] extra."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from tools.yardsticks import POSITIONS, SOURCES, Method

LIGHT = 299_792_458.0  # m/s: the radio libraries' speed, and their frequency for a 1 m wavelength
AZIMUTHS, ELEVATIONS = np.arange(-90, 91, 2.0), np.arange(-60, 61, 2.0)
GRID = np.reshape(np.meshgrid(AZIMUTHS, ELEVATIONS), (2, -1))


def _peaks(spectrum: NDArray) -> tuple[NDArray, NDArray]:
    surface = spectrum.reshape(len(ELEVATIONS), -1)
    peaks = np.flatnonzero(surface == maximum_filter(surface, 3))
    azimuth, elevation = GRID[:, peaks[np.argsort(spectrum[peaks])[-SOURCES:]]]
    return azimuth, elevation


def make_rfdf() -> Method:
    from rfdf.dsp.doa.music_2d import music_2d
    from rfdf.dsp.steering import build_manifold

    manifold = build_manifold(-POSITIONS, AZIMUTHS, ELEVATIONS, LIGHT)  # the opposite phase sign

    def estimate(frame: NDArray) -> tuple[NDArray, NDArray]:
        found = music_2d(frame @ frame.conj().T / frame.shape[1], manifold, SOURCES)
        return np.array(found.azimuth_deg), np.array(found.elevation_deg)

    return estimate


def make_doa_py() -> Method:
    from doa_py import algorithm, arrays

    array = arrays.Array(*POSITIONS.T)
    return lambda frame: _peaks(algorithm.music(frame.conj(), SOURCES, array, 3e8, GRID))


def make_pyroomacoustics() -> Method:
    from pyroomacoustics import doa

    # With a transform of two points at 2 Hz and a speed of 1, bin 1 has a wavelength of 1.
    grid = {"azimuth": np.radians(AZIMUTHS), "colatitude": np.radians(90 - ELEVATIONS)}
    music = doa.MUSIC(POSITIONS.T, fs=2, nfft=2, c=1, dim=3, num_src=SOURCES, **grid)
    music.mode_vec = doa.ModeVector(POSITIONS.T, 2, 2, 1, music.grid, precompute=True)

    def estimate(frame: NDArray) -> tuple[NDArray, NDArray]:
        music.locate_sources(np.stack([frame, frame], axis=1), freq_bins=[1])
        return np.degrees(music.azimuth_recon), 90 - np.degrees(music.colatitude_recon)

    return estimate


PEERS = {"rfdf": make_rfdf, "doa_py": make_doa_py, "pyroomacoustics": make_pyroomacoustics}
