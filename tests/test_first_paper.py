"""The comparators are fair ones, and the command that reproduces the first paper runs."""

import subprocess
import sys
from pathlib import Path

import pytest

from tools.first_paper.simulations import SIMULATIONS, Case, measure


@pytest.mark.parametrize(("method", "trials"), [("FGML", 50), ("SAMV-RELAX", 8)])
def test_a_comparator_nears_the_bound_where_the_paper_says_it_does(method, trials):
    figures = measure(method, Case(snapshots=300), trials, seed=3)
    assert figures["right count, %"] == 100
    assert figures["azimuth RMSE, degrees"] < 1.5 * 0.0376
    assert figures["elevation RMSE, degrees"] < 1.5 * 0.0445


def test_resolution_tells_near_from_far():
    assert measure("FGML", Case(apart=(0, 10)), 20, seed=3) == {"resolved, %": 100}
    assert measure("FGML", Case(apart=(0.1, 0)), 20, seed=3)["resolved, %"] < 20


@pytest.mark.slow
def test_one_command_makes_every_plot_and_table(tmp_path):
    command = [sys.executable, "-m", "tools.first_paper", "--trials", "2", "--out", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True, timeout=300)
    for name, simulation in SIMULATIONS.items():
        assert (tmp_path / f"{name}.png").stat().st_size > 10000
        assert all(method in (tmp_path / f"{name}.md").read_text() for method in simulation.methods)
