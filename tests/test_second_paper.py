"""The second paper's comparators and experiments."""

import numpy as np
import pytest
from click.testing import CliRunner

from tools.second_paper import experiments
from tools.second_paper.__main__ import main
from tools.second_paper.comparators import Comparators, information_count

POSITIONS = np.arange(16) / 2


def snapshots(angles, count=3):
    rng = np.random.default_rng(0)
    steering = np.exp(2j * np.pi * np.outer(np.sin(np.radians(angles)), POSITIONS))
    waves = np.exp(2j * np.pi * rng.random((count, len(angles))))
    return waves @ steering + 1e-3 * rng.normal(size=(count, 16, 2)) @ [1, 1j]


@pytest.mark.parametrize(
    ("name", "angles", "tolerance"),
    [
        ("maximum_likelihood", [-2, 1.5], 0.05),
        ("alternating_projections", [-15, 0, 11], 0.15),
        ("music", [-15, 0, 11], 0.15),
        ("orthogonal_matching_pursuit", [-20, 18], 0.7),
    ],
)
def test_each_comparator_finds_clear_sources(name, angles, tolerance):
    found = getattr(Comparators(POSITIONS, (-25, 25)), name)(snapshots(angles), len(angles))
    np.testing.assert_allclose(np.sort(found), [angles] * 3, atol=tolerance)


@pytest.mark.parametrize("criterion", ["MDL", "AIC"])
def test_the_criteria_count_clear_sources(criterion):
    counts = information_count(snapshots([-15, 0, 11], 200), criterion)
    assert counts.min() == np.median(counts) == 3


def test_one_command_makes_every_plot(tmp_path, monkeypatch):
    training = pytest.importorskip("pydoa.network.training")
    monkeypatch.setattr(training, "BLOCK_BATCHES", 1)
    monkeypatch.setattr(experiments, "SHAPES", {"tiny": ((16,), False)})
    arguments = ["--scenes", "10", "--steps", "1", "--output", str(tmp_path)]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    tables = (tmp_path / "tables.md").read_text(encoding="utf-8")
    assert tables.count("## ") == 6
    assert all(name in tables for name in ("maximum likelihood", "OMP", "AIC", "tiny, int8"))
    assert (tmp_path / "second_paper.png").stat().st_size > 10_000
    assert "hybrid" in CliRunner().invoke(main, ["targets", "--scenes", "10"]).output
