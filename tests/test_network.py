"""The methods network and hybrid, with the shipped model."""

import pickle

import numpy as np
import pytest
from scipy.io import loadmat

import pydoa
from pydoa.network import SHIPPED, Model, Network, scenes

LINE = pydoa.Array.ula(16, 0.5)
ALONG = np.arange(16) / 2
FIELD = (-25, 25)
both = pytest.mark.parametrize("method", ["network", "hybrid"])


def make(method, array=LINE, **settings):
    return pydoa.Estimator(array, **{"wavelength": 1, "method": method, **settings})


def heard(rng, angles, snr=40, amplitudes=1, snapshots=1, along=ALONG):
    """Frames with a row of angles each."""
    angles = np.atleast_2d(angles)
    steering = np.exp(2j * np.pi * along[:, None] * np.sin(np.radians(angles))[:, None])
    waves = np.reshape(amplitudes, (-1, 1)) * np.exp(
        2j * np.pi * rng.random((*angles.shape, snapshots))
    )
    noise = rng.normal(size=(len(angles), len(along), snapshots, 2)) @ [1, 1j]
    return steering @ waves + noise * 10 ** (-snr / 20) / np.sqrt(2)


@pytest.mark.parametrize(
    ("method", "snr", "right", "error"),
    [
        ("network", 40, 90, 0.5),
        ("hybrid", 20, 88, 0.78),
        ("hybrid", 30, 93, 0.45),
        ("hybrid", 40, 95, 0.32),
    ],
)
def test_the_papers_scene(method, snr, right, error):
    rng, size = np.random.default_rng(snr), 10_000
    scale = 10 ** rng.uniform(-9, 9, (size, 1, 1)) * np.exp(2j * np.pi * rng.random((size, 1, 1)))
    mixed = scenes.draw(rng, ALONG, FIELD, rng.integers(1, 5, size), snr)
    counts = make(method).estimate_batch(scale * mixed.snapshots[..., None]).count
    assert 100 * np.mean(counts == mixed.counts) >= right
    four = scenes.draw(rng, ALONG, FIELD, np.full(size, 4), snr)
    found = make(method, sources=4).estimate_batch(scale * four.snapshots[..., None])
    assert (found.count == 4).all()
    assert scenes.nearest_error(four.angles, found.azimuth[:, :4]) <= error
    assert scenes.nearest_error(found.azimuth[:, :4], four.angles) <= 2.5 * error  # no wanderers


@pytest.mark.parametrize("spread", ["fading", "wide"])
def test_hybrid_counts_as_well_as_auto_on_other_amplitudes(seed, spread):
    rng = np.random.default_rng(seed)
    counts, shape = rng.integers(1, 5, 1500), (1500, 4)
    sizes = rng.rayleigh(0.7, shape) if spread == "fading" else 10 ** rng.uniform(-0.5, 0.5, shape)
    frames = np.concatenate(
        [
            heard(rng, rng.uniform(*FIELD, count), 20, size[:count])
            for count, size in zip(counts, sizes, strict=True)
        ]
    )
    hybrid, auto = (
        np.mean(make(m).estimate_batch(frames).count == counts) for m in ("hybrid", "auto")
    )
    assert hybrid >= auto - 0.02


def test_network_reports_the_networks_own_answer():
    rng, model = np.random.default_rng(1), Model.load(SHIPPED)
    drawn = scenes.draw(rng, ALONG, FIELD, rng.integers(1, 5, 300), 40)
    bare, estimator, same = Network(model), make("network"), 0
    for snapshot in drawn.snapshots:
        outputs = bare.outputs(snapshot)
        angles = np.sort(model.design.decode(outputs, model.design.decode(outputs))).clip(*FIELD)
        found = np.sort(estimator.estimate(snapshot).azimuth)
        same += found.shape == angles.shape and np.allclose(found, angles, atol=1e-3)
    assert same >= 270  # in the rest, close sources merge into one beyond the trained powers


@both
@pytest.mark.parametrize("snapshots", [1, 10])
def test_noise_gives_no_sources(method, snapshots):
    frames = heard(np.random.default_rng(2), np.zeros((3000, 1)), 0, 0, snapshots)
    assert np.mean(make(method, false_alarm=0.01).estimate_batch(frames).count > 0) < 0.03
    assert len(make(method).estimate(np.zeros(16, complex))) == 0


@both
@pytest.mark.parametrize("snr", [20, 40, 200])
def test_a_source_outside_the_field_makes_none_inside(method, snr):
    rng = np.random.default_rng(3)
    outside = rng.uniform(27, 85, (500, 1)) * rng.choice([-1, 1], (500, 1))
    assert np.mean(make(method).estimate_batch(heard(rng, outside, snr)).count > 0) <= 0.01
    inside = rng.uniform(-18, 18, (500, 1))
    found = make(method).estimate_batch(heard(rng, np.c_[inside, outside], snr))
    assert np.mean((found.count == 1) & (abs(found.azimuth[:, 0] - inside[:, 0]) < 1)) >= 0.97


@both
@pytest.mark.parametrize("snr", [10, 40, 200])
def test_standard_errors_cover_the_truth(method, snr):
    rng = np.random.default_rng(4)
    angles = rng.uniform(-24, 24, (500, 1))
    found = make(method).estimate_batch(heard(rng, angles, snr))
    covered = abs(found.azimuth[:, 0] - angles[:, 0]) < 3 * found.azimuth_std[:, 0] + 0.01
    assert np.mean(covered & (found.count == 1)) >= 0.93


@both
def test_what_the_network_was_not_trained_for(method):
    rng = np.random.default_rng(5)
    weak = heard(rng, rng.uniform([-14, 8], [-6, 16], (300, 2)), 50, [1, 0.03])
    five = heard(rng, np.arange(-22, 23, 11) + rng.uniform(-2, 2, (300, 5)))
    assert np.mean(make(method).estimate_batch(weak).count == 2) >= 0.95
    assert np.mean(make(method).estimate_batch(five).count == 5) >= 0.95
    uneven = heard(rng, [[-17, -4, 12]] * 300, 35, [2, 0.5, 0.45])  # the first looks like a pair
    assert np.mean(make(method).estimate_batch(uneven).count == 3) >= 0.95


@both
def test_several_snapshots_and_their_covariance(method):
    rng, angles = np.random.default_rng(6), [-12, 3, 17]
    estimator = make(method)
    for frame in heard(rng, [angles] * 20, 10, snapshots=50):
        covariance = frame @ frame.conj().T / 50
        for found in estimator.estimate(frame), estimator.estimate_covariance(covariance, 50):
            np.testing.assert_allclose(np.sort(found.azimuth), angles, atol=0.7)


@both
def test_the_array_may_be_reordered_turned_calibrated_and_a_little_off(method):
    rng, angles = np.random.default_rng(7), np.array([-20, 4, 9])
    snapshot, order = heard(rng, angles)[0, :, 0], rng.permutation(16)
    gains = np.exp(2j * np.pi * rng.random(16))
    dead = np.where(np.arange(16) == 5, 0, snapshot)
    for estimator, data, name, expected in [
        (make(method, pydoa.Array(LINE.positions[order])), snapshot[order], "azimuth", angles),
        (make(method, pydoa.Array(np.outer(ALONG, [1, 0, 0]))), snapshot, "azimuth", 90 - angles),
        (make(method, pydoa.Array(np.outer(ALONG, [0, 0, 1]))), snapshot, "elevation", angles),
        (make(method, mounting=(170, 0, 0)), snapshot, "azimuth", (angles + 350) % 360 - 180),
        (make(method, calibration=gains), snapshot * gains, "azimuth", angles),
        (make(method, azimuth=(0, 20)), snapshot, "azimuth", angles[1:]),
        (
            make(method, wavelength=1.025),
            heard(rng, angles, along=ALONG / 1.025)[0],
            "azimuth",
            angles,
        ),
        (make(method), dead, "azimuth", angles),
        (pickle.loads(pickle.dumps(make(method, model=SHIPPED))), snapshot, "azimuth", angles),
    ]:
        found = getattr(estimator.estimate(data), name)
        np.testing.assert_allclose(np.sort(found), np.sort(expected), atol=0.3)


@both
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"array": pydoa.Array.ula(12, 0.5)}, "a line of 16 sensors 0.5 wavelengths apart"),
        ({"array": pydoa.Array.ura(4, 4, 0.5)}, "another array"),
        ({"array": pydoa.Array(np.outer(ALONG + 0.1 * (ALONG == 2), [0, 1, 0]))}, "another array"),
        ({"wavelength": 1.1}, "another array"),
        ({"exclude": [3]}, "another array"),
        ({"azimuth": (-40, 10)}, "field of view from -25° to 25°"),
        ({"sources": 5}, "up to 4 sources, not 5"),
        ({"model": 3}, "must be a path"),
        ({"model": b"junk"}, "not a model file"),
        ({"model": SHIPPED, "method": "auto"}, "not auto"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(method, settings, cause):
    with pytest.raises(ValueError, match=cause):
        make(**{"method": method, **settings})


@both
@pytest.mark.parametrize(("snapshots", "sources"), [(1, None), (1, 3), (20, None)])
def test_the_reference_agrees(method, snapshots, sources):
    """Single precision can tip an input to the next level, which moves the network a little."""
    rng = np.random.default_rng(8)
    angles = rng.uniform([-24, -8, 8], [-12, 4, 34], (40, 3))  # some leave the field
    frames = heard(rng, angles, 25, snapshots=snapshots)
    frames[-2:] = heard(rng, angles[-2:], 0, 0, snapshots)
    settings = {"wavelength": 1, "method": method, "sources": sources}
    found, expected = (
        kind(LINE, **settings).estimate_batch(frames)
        for kind in (pydoa.Estimator, pydoa.reference.Estimator)
    )
    apart = abs(np.sort(found.azimuth) - np.sort(expected.azimuth))
    same = (found.count == expected.count) & ~(apart > 0.03).any(axis=1)
    assert same.sum() >= (30 if sources else 38)  # a source that is forced is arbitrary


def test_hybrid_finds_the_radars_reflectors(recordings):
    snapshot = loadmat(recordings / "radar" / "snapshot.mat")["bv_final"][0, :16]
    found = make("hybrid").estimate(snapshot)
    np.testing.assert_allclose(np.sort(found.azimuth[:2]), [0, 7], atol=1)
