"""Conventions for every shape of array: facing, lines, mounting, the field of view and aliases."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pydoa import Array, DoaError
from pydoa.simulate import Scene, benchmark, direction

URA = Array.ura(6, 4, 0.125).positions
LINE = np.arange(12)[:, None] * 0.12
TETRAHEDRON = np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]) * 0.04


@pytest.fixture
def find(estimator_class):
    def estimate(array, azimuth, elevation=0, /, truth=None, snr_db=40, **settings):
        frame = Scene(truth or array, azimuth, elevation, snr_db=snr_db).snapshots(
            np.random.default_rng(5)
        )
        estimator = estimator_class(array, wavelength=0.25, **settings)
        found = estimator.estimate(frame)
        found.aliases = estimator.aliases(found)
        return found

    return estimate


def angles(found):
    return [found.azimuth.item(), found.elevation.item()]


@pytest.mark.report("pyroomacoustics 121")
@pytest.mark.parametrize("tilt", [0, 20, 45, 70, 90])
def test_a_tilted_plane_gives_the_direction_on_its_facing_side(find, tilt):
    turn = Rotation.from_euler("y", -tilt, degrees=True)
    found = find(Array(turn.apply(URA.copy())), 25, 35)
    assert angles(found) == pytest.approx([25, 35], abs=0.05)
    assert found.direction[0] == pytest.approx(direction(25, 35), abs=1e-3)


def test_facing_names_the_side(find):
    assert angles(find(Array(URA), 150, 10)) == pytest.approx([30, 10], abs=0.05)
    assert angles(find(Array(URA, facing=(-1, 0.3, 0)), 150, 10)) == pytest.approx(
        [150, 10], abs=0.05
    )
    with pytest.raises(DoaError, match="facing"):
        find(Array(URA, facing=(0, 1, 0)), 0)


@pytest.mark.parametrize("azimuth", [-170, -90, 0, 33, 135])
def test_a_source_on_the_horizon_of_a_level_array_is_found(find, azimuth):
    level = Array(np.random.default_rng(1).random((16, 3)) * (0.5, 0.5, 0))
    found = find(level, azimuth, snr_db=20)
    assert found.azimuth == pytest.approx([azimuth], abs=0.3)
    assert 0 <= found.elevation[0] < 4 * found.elevation_std[0] < 15


def test_a_source_overhead_has_no_sure_azimuth(find):
    found = find(Array(URA[:, ::-1][:, [1, 0, 2]]), 0, 90)
    assert found.elevation[0] > 89.9 and found.azimuth_std[0] > 10


def test_a_slightly_thick_plane_uses_its_true_positions(find):
    rough = URA + np.random.default_rng(2).uniform(-0.014, 0.014, (24, 1)) * (1, 0, 0)
    assert angles(find(Array(rough), -40, 20)) == pytest.approx([-40, 20], abs=0.02)


def test_two_long_rows_measure_both_angles(find):
    assert angles(find(Array.ura(32, 2, 0.125), 20, 30)) == pytest.approx([20, 30], abs=0.1)


@pytest.mark.report("gr-doa 9")
@pytest.mark.parametrize(
    ("along", "facing", "source", "expected"),
    [
        ((0, 1, 0), None, (150, 0), (30, np.nan)),
        ((0, -1, 0), None, (-30, 0), (-30, np.nan)),
        ((0, 1, 0), (-1, 0, 0), (30, 0), (150, np.nan)),
        ((0, 1, 0), None, (90, 60), (30, np.nan)),
        ((1, 0, 0), None, (-120, 0), (120, np.nan)),
        ((0, 0, 1), None, (77, -25), (np.nan, -25)),
        ((0, 0.6, 0.8), None, (90, 0), (np.degrees(np.arcsin(0.6)), np.nan)),
    ],
)
def test_a_line_measures_one_cone_angle(find, along, facing, source, expected):
    found = find(Array(LINE * along, facing), *source)
    assert angles(found) == pytest.approx(expected, abs=0.05, nan_ok=True)
    assert (
        np.isnan([found.azimuth_std[0], found.elevation_std[0]]).tolist()
        == np.isnan(expected).tolist()
    )


@pytest.mark.parametrize("source", [(0, 0), (179, 10), (-179, -60), (45, 88), (-100, -89)])
def test_a_tetrahedron_sees_the_whole_sphere(find, source):
    found = find(Array(TETRAHEDRON), *source)
    assert found.direction == pytest.approx(direction(*source)[None], abs=3e-3)


@pytest.mark.parametrize("positions", [URA, TETRAHEDRON])
def test_a_mounting_gives_the_vehicles_frame(find, positions):
    mounting = 140, 25, -70
    mounted = Rotation.from_euler("ZYX", mounting, degrees=True).apply(positions.copy())
    found = find(Array(positions), 120, -10, truth=Array(mounted), mounting=mounting)
    assert angles(found) == pytest.approx([120, -10], abs=0.2)


def test_map_coordinates_lose_no_precision(find):
    assert angles(find(Array(URA + np.array([4e5, 6e6, -50])), 20, 5)) == pytest.approx(
        [20, 5], abs=0.02
    )


def test_a_source_out_of_view_is_fitted_but_not_reported(find):
    scene = benchmark()
    found = find(scene.array, scene.azimuth, scene.elevation, azimuth=(-20, 20))
    assert np.sort(found.azimuth) == pytest.approx([-12.6, 8.2], abs=0.02)
    assert len(find(scene.array, 50, azimuth=(-20, 20))) == 0
    assert len(find(scene.array, 0, 30, elevation=(-10, 10))) == 0


@pytest.mark.parametrize("edge", [(10, 40), (-20, 10)])
def test_a_source_on_the_edge_of_the_view_is_kept(find, edge):
    (azimuth,) = find(Array(URA), 10, snr_db=10, azimuth=edge).azimuth
    assert edge[0] <= azimuth <= edge[1] and abs(azimuth - 10) < 0.5


def test_the_view_may_cross_the_seam(find):
    solid = Array(np.random.default_rng(3).random((9, 3)) * 0.3)
    assert find(solid, (-175, 20), azimuth=(170, -170)).azimuth == pytest.approx([-175], abs=0.1)
    assert find(solid, (-175, 20), azimuth=(170, 190)).azimuth == pytest.approx([-175], abs=0.1)


def test_a_view_behind_the_array_is_refused(find):
    with pytest.raises(DoaError, match="behind the array"):
        find(Array(URA), 0, azimuth=(120, 160))


def test_aliases_are_listed_and_the_view_picks_among_them(find):
    sparse, alias = Array.ula(8, 0.25), np.degrees(np.arcsin(np.sin(np.radians(50)) - 1))
    found = find(sparse, 50)
    assert found.azimuth == pytest.approx([alias], abs=0.02)
    assert found.aliases[0][:, 0] == pytest.approx([50], abs=0.02)
    assert "ambiguous" in found.warnings[0]
    found = find(sparse, 50, azimuth=(20, 80))
    assert found.azimuth == pytest.approx([50], abs=0.02)
    assert found.aliases[0].shape == (0, 2) and not found.warnings


def test_every_alias_of_a_sparse_plane_gives_the_same_data(find):
    sparse = Array.ura(3, 3, 0.4)
    found = find(sparse, 10, 5)
    assert found.alias_count[0] == len(found.aliases[0]) >= 4
    responses = Scene(sparse, *found.aliases[0].T).steering
    likeness = abs(responses.conj().T @ Scene(sparse, 10, 5).steering) / 9
    assert likeness.min() > 0.99


@pytest.mark.parametrize("method", ["auto", "zoom-fft"])
@pytest.mark.usefixtures("fft")
def test_a_lattice_may_be_hexagonal_shuffled_and_have_gaps(find, method):
    places = [(0, (i + j / 2) * 0.14, j * 0.14 * 0.75**0.5) for i in range(5) for j in range(5)]
    array = Array(np.random.default_rng(4).permutation(places)[:21])
    assert angles(find(array, -55, 30, method=method)) == pytest.approx([-55, 30], abs=0.05)


@pytest.mark.parametrize(
    "view", [{}, {"azimuth": (0, 60)}, {"azimuth": (50, 50.5), "elevation": (1, 2)}]
)
@pytest.mark.parametrize("count", [1, 4, 7])
def test_a_known_count_is_met_exactly_and_in_view(find, view, count):
    scene = benchmark()
    found = find(scene.array, scene.azimuth, scene.elevation, snr_db=10, sources=count, **view)
    low, high = view.get("azimuth", (-90, 90))
    assert len(found) == count and np.all((low <= found.azimuth) & (found.azimuth <= high))
    if "elevation" not in view:
        assert abs(found.azimuth[0] - scene.azimuth).min() < 0.5
