"""Training, from the command to a model that runs on a device."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import pydoa
from pydoa.link import Device
from pydoa.network import Model, scenes
from pydoa.network.recipe import PRESETS, Recipe, line_of
from pydoa.reference import network as reference
from tools.builds import build

UNEVEN = np.array([0, 0.45, 1.0, 1.4, 2.1, 2.5, 3.1, 3.5])
TINY = Recipe((0, 0.4, 1, 1.5), (-30, 30), 2, (16,), steps=6)


@pytest.fixture
def training(monkeypatch):
    """In blocks of two steps."""
    pytest.importorskip("torch")
    from pydoa.network import training

    for name, value in {
        "BLOCK_BATCHES": 1,
        "BLOCK_PASSES": 2,
        "BLOCK_STEPS": 2,
        "BATCH": 256,
    }.items():
        monkeypatch.setattr(training, name, value)
    return training


def test_a_resumed_run_is_the_same_run(training, tmp_path):
    def stop_at(step):
        def progress(done, loss):
            if done == step:
                raise KeyboardInterrupt

        return progress

    checkpoint, steps = tmp_path / "run.checkpoint", []
    for step in (2, 8):  # in the network's steps, and in the judge's
        with pytest.raises(KeyboardInterrupt):
            training.train(TINY, checkpoint, stop_at(step))
    resumed = training.train(TINY, checkpoint, lambda done, loss: steps.append(done))[0]
    assert steps == [10, 12]
    assert resumed.data == training.train(TINY)[0].data
    assert resumed.data != training.train(replace(TINY, seed=1))[0].data

    with pytest.raises(ValueError, match="other settings"):
        training.train(replace(TINY, seed=1), checkpoint)
    checkpoint.write_text("junk")
    with pytest.raises(ValueError, match="damaged"):
        training.train(TINY, checkpoint)


@pytest.mark.parametrize("spectra", [True, False])
def test_int8_follows_the_float_network(training, spectra):
    errors = scenes.ChannelErrors(2, 0.5, 30)
    recipe = replace(TINY, widths=(32, 32), spectra=spectra, errors=errors, steps=40)
    model, floating = training.train(recipe)
    rng = np.random.default_rng(0)
    drawn = scenes.draw(rng, model.design.positions, recipe.field, np.full(200, 2), 30)
    expected = floating(drawn.snapshots)
    found = reference.outputs(Model.from_bytes(model.data), drawn.snapshots)[:, :5]
    assert np.std(found - expected) < 0.05 * np.std(expected[:, 2])


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_optimiser_steps_as_pytorchs_does(training, shape, precision):
    torch = training.torch
    start, *gradients = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0))
    ours, theirs = start.clone(), start.clone()
    optimisers = [
        training.Muon([ours], getattr(torch, precision)),
        torch.optim.Muon([theirs], lr=0.5, weight_decay=0.02, momentum=0.9),
    ]
    optimisers[0].param_groups[0]["lr"] = 0.5
    for gradient in gradients:
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - start).norm()


def test_the_command(training, cli, tmp_path):
    file = tmp_path / "line.doan"
    options = "--array ula:6:0.5 --wavelength 1 --sources 2 --preset small --steps 4 --exclude 2"
    result = cli(f"train {file} {options} --azimuth=-10,30 --phase-error 2")
    assert "step 8 of 8" in result.stderr
    assert "40 dB  int8" in result.stdout
    assert list(tmp_path.iterdir()) == [file]
    design = Model.load(file).design
    assert (design.field, design.sources) == ((-10, 30), 2)
    np.testing.assert_allclose(np.diff(design.positions), [0.5, 1, 0.5, 0.5], atol=1e-5)


def test_the_field_is_taken_from_broadside():
    for axis, view, field in [
        ([0, 1, 0], {}, (-25, 25)),
        ([0, 1, 0], {"azimuth": (-10, 40)}, (-10, 40)),
        ([1, 0, 0], {"azimuth": (60, 100)}, (-10, 30)),
        ([0, 0, 1], {"elevation": (5, 50)}, (5, 50)),
    ]:
        estimator = pydoa.Estimator(pydoa.Array(np.outer(UNEVEN, axis)), wavelength=2, **view)
        positions, found = line_of(estimator)
        np.testing.assert_allclose(positions, (UNEVEN - UNEVEN.mean()) / 2, atol=1e-5)
        assert found == field
    with pytest.raises(ValueError, match="line arrays"):
        line_of(pydoa.Estimator(pydoa.Array.ura(3, 3, 0.5), wavelength=1))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"positions": tuple(range(129))}, "3 to 128 sensors"),
        ({"positions": (0, 1, 1, 2)}, "no two sensors"),
        ({"positions": (0, 500, 1000, 2000)}, "too many beamwidths"),
        ({"sources": 3}, "1 to 2 sources"),
        ({"field": (-100, 0)}, "within 90 degrees"),
        ({"widths": (20,)}, "multiple of 16"),
        ({"widths": (16,) * 16}, "hidden layers"),
        ({"widths": (4096,) * 3}, "16 MiB"),
    ],
)
def test_a_recipe_past_the_limits_is_refused(changes, cause):
    with pytest.raises(ValueError, match=cause):
        replace(TINY, **changes)


def test_the_papers_preset():
    widths, spectra = PRESETS["paper"]
    design = Recipe(tuple(np.arange(16) / 2), (-25, 25), 4, widths, spectra).design()
    assert (design.inputs, len(widths), max(widths), design.outputs) == (32, 8, 2048, 14)


def test_only_training_imports_torch():
    code = "import sys, pydoa.cli.train, pydoa.reference; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.slow
def test_another_geometry_goes_from_training_to_the_simulator(cli, program, tmp_path):
    program("cmake")
    pytest.importorskip("torch")
    np.savetxt("line.csv", np.outer(UNEVEN, [0, 0.25, 0]), delimiter=",")
    line = "--array line.csv --frequency 6000"
    cli(f"train line.doan {line} --azimuth=-10,40 --sources 2 --preset small --steps 300")
    cli(f"export {line} --method hybrid --model line.doan -o line.h")
    simulator = build("trained", f"DOA_EXPORT={tmp_path}/line.h") / "pydoa-sim"

    array, rng = pydoa.Array(np.outer(UNEVEN, [0, 0.25, 0])), np.random.default_rng(0)
    snapshots = np.exp(2j * np.pi * np.outer(UNEVEN, np.sin(np.radians([2, 28])))) @ [1, 0.8j]
    snapshots += 0.01 * rng.normal(size=(8, 2)) @ [1, 1j]
    with Device(f"sim:{simulator} -") as device:
        for method, tolerance in ("network", 1.5), ("hybrid", 0.3):
            estimator = pydoa.Estimator(array, frequency=6000, method=method, model="line.doan")
            device.configure(estimator.settings)
            found = device.estimate(snapshots).sources.azimuth
            np.testing.assert_allclose(found, estimator.estimate(snapshots).azimuth, atol=0.01)
            np.testing.assert_allclose(np.sort(found), [2, 28], atol=tolerance)
        assert device.statistics.sent < 10_000  # so the model was the one built in
