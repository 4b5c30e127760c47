"""Writes adc.raw: a 12-bit ADC's counts of a 30 kHz pinger below the array, which circles it."""

from pathlib import Path

import numpy as np

RATE, FREQUENCY, SPEED = 200_000, 30_000, 1500
AZIMUTHS, ELEVATION = (40, 43, 46, 49), -30  # one ping a second, of 4 ms

positions = np.loadtxt(Path(__file__).with_name("array.csv"), delimiter=",", skiprows=1)
rng = np.random.default_rng(0)
with Path("adc.raw").open("wb") as file:
    for azimuth in np.radians(AZIMUTHS):
        toward = np.cos(azimuth), np.sin(azimuth), np.tan(np.radians(ELEVATION))
        lead = positions @ toward / np.linalg.norm(toward) / SPEED
        time = np.arange(RATE)[:, None] / RATE - 0.5 + lead
        ping = 500 * np.sin(2 * np.pi * FREQUENCY * time) * ((time > 0) & (time < 0.004))
        np.rint(ping + rng.normal(2048, 10, ping.shape)).astype("<i2").tofile(file)
