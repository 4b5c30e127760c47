"""Executors give the results of a serial run, to the bit."""

import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import pydoa
from pydoa.parallel import estimate_batches
from pydoa.simulate import benchmark

SCENE = benchmark()
FRAMES = SCENE.frames(np.random.default_rng(21), 45)
FRAMES[17, 0, 0] = np.nan


@contextmanager
def dask_cluster():
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with Client(n_workers=2, **options) as client:
        yield client.get_executor()


def processes():
    return ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))


@pytest.mark.parametrize("start", [ThreadPoolExecutor, processes, dask_cluster])
def test_any_executor_gives_the_serial_results(start):
    gains = np.exp(0.01j * np.arange(24))
    estimator = pydoa.Estimator(SCENE.array, wavelength=0.25, calibration=gains, exclude=[5])
    serial = estimator.estimate_batch(FRAMES)
    with start() as executor:
        batches = list(estimate_batches(estimator, FRAMES, executor, batch_size=10, ahead=3))
    assert [len(batch.count) for batch in batches] == [10, 10, 10, 10, 5]
    assert list(batches[1].errors) == [7]
    for name in "count", "azimuth", "elevation", "power":
        joined = np.concatenate([getattr(batch, name) for batch in batches])
        assert np.array_equal(joined, getattr(serial, name), equal_nan=True)


def test_an_endless_source_is_read_only_a_little_ahead():
    estimator, taken = pydoa.Estimator(SCENE.array, wavelength=0.25), itertools.count()
    frames = (FRAMES[0] for _ in taken)
    with ThreadPoolExecutor(1) as executor:
        assert next(estimate_batches(estimator, frames, executor, 5, 2)).count.tolist() == [4] * 5
        assert next(taken) == 10
        with pytest.raises(ValueError, match="batch_size"):
            next(estimate_batches(estimator, frames, executor, 0))


@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupt_ends_a_long_batch_after_a_small_part_of_it(monkeypatch, threads):
    from pydoa import estimator as module

    library, done = module.lib, []

    class Interrupted:
        def __getattr__(self, name):
            return getattr(library, name)

        def pydoa_estimate(self, *arguments):
            done.append(arguments[3])
            library.pydoa_estimate(*arguments)
            if len(done) == 3:
                raise KeyboardInterrupt

    estimator = module.Estimator(benchmark().array, frequency=6000)
    frames = np.tile(benchmark().frames(np.random.default_rng(0), 10, 5), (3000, 1, 1))
    monkeypatch.setattr(module, "lib", Interrupted())
    with pytest.raises(KeyboardInterrupt):
        estimator.estimate_batch(frames, threads)
    assert max(done) <= 64
    assert sum(done) < len(frames) / 2
