"""Each method's scan and refinement."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import maximum_filter

from pydoa.reference.fit import Fit, waves_at
from pydoa.reference.kernels import Matrix, adjoint, dichotomy, lag_sums, zoom_fft
from pydoa.reference.manifold import SCAN_RADIUS


def scan(fit: Fit) -> Matrix:
    """The criterion (15) over the grid: (rows, columns)."""
    manifold = fit.frame.manifold
    directions = manifold.grid_direction(manifold.grid)
    values = np.stack([fit.criterion(waves_at(row)) for row in directions])
    if manifold.grid_kind == "cosines":
        nearest = np.maximum(abs(manifold.grid) - manifold.step / 2, 0)
        values[np.linalg.norm(nearest, axis=-1) > 1] = 0
    return values


def _vertex(line: Matrix, at: int) -> tuple[float, float]:
    """The offset and the rise of the parabola through a peak and its neighbours."""
    if not 0 < at < len(line) - 1:
        return 0, 0
    before, middle, after = line[at - 1 : at + 2]
    if min(before, after, bend := 2 * middle - before - after) <= 0:
        return 0, 0
    return (after - before) / (2 * bend), (after - before) ** 2 / (8 * bend)


def _zoom(fit: Fit) -> tuple[Matrix, float]:
    manifold, whitener = fit.frame.manifold, fit.frame.whitener
    assert manifold.places is not None
    residual, projector = (
        lag_sums(adjoint(whitener) @ matrix @ whitener, manifold.places)
        for matrix in (fit.residual, fit.projector)
    )
    point, energy = zoom_fft(residual, projector, 1.001 * manifold.grid[-1, -1])
    return manifold.fold(manifold.grid_direction(point)), energy


def find_peaks(fit: Fit, wanted: int, least: float, noise: float) -> tuple[Matrix, Matrix]:
    """The highest peaks above the least energy and near the highest: their waves and energies."""
    manifold, settings = fit.frame.manifold, fit.frame.settings
    if settings.method == "zoom-fft" and settings.noise is None:
        u, energy = _zoom(fit)
        if np.hypot(*u[:2]) <= SCAN_RADIUS:
            return waves_at(u), np.array([energy])
    values, peaks, noise = scan(fit), [], min(noise, least)
    tops = (values >= maximum_filter(values, 3, mode="nearest")) & (
        values > 0.75 * least + 0.25 * noise
    )
    for row, column in np.argwhere(tops):
        offsets, rises = np.transpose(
            [_vertex(values[row], column), _vertex(values[:, column], row)]
        )
        u = manifold.grid_direction(manifold.grid[row, column] + offsets * manifold.step)
        u = manifold.fold(u) if np.hypot(*u[:2]) > 1 else u
        if manifold.grid_kind != "lattice" or np.hypot(*u[:2]) <= SCAN_RADIUS:
            peaks.append((*u, values[row, column] + rises.sum()))
    table = np.reshape(sorted(peaks, key=lambda peak: -peak[3])[:wanted], (-1, 4))
    table = table[table[:, 3] > max(least, 0.35 * table[:, 3].max(initial=0) + 0.65 * noise)]
    return waves_at(table[:, :3]), table[:, 3]


def refine_jointly(fit: Fit, stiffness: float = 0) -> Fit:
    """Gauss-Newton steps on all directions at once, each within the main lobe."""
    frame, manifold, previous, steady = fit.frame, fit.frame.manifold, 0.0, False
    costs = np.maximum(2 * np.pi * manifold.spread[[0, int(manifold.dimensions < 3)]] / 0.7, 2)
    for _ in range(30 if fit.count else 0):
        descent, hessian = fit.newton()
        solution = np.linalg.solve(hessian, descent)
        gain = float(descent @ solution) * frame.snapshots
        if steady and gain < 0.002 * fit.noise:
            break
        steps = np.zeros((fit.count, 2))
        steps[:, : manifold.angles] = solution.reshape(-1, fit.count).T
        steps /= np.maximum(np.linalg.norm(steps * costs, axis=1, keepdims=True), 1)
        before, waves = fit, fit.waves.copy()
        ridge = Fit.ridge(frame, before.noise) + stiffness * frame.active
        for share in 1, 1 / 2, 1 / 4, 1 / 8, 0:
            waves["u"] = manifold.move(before.waves["u"], share * steps)
            fit = Fit(frame, waves, before.noise, ridge)
            if fit.cost <= before.cost + frame.rounding * frame.active:
                break
        remaining = gain**2 / previous if gain < previous else gain
        steady = fit.noise > before.noise / 2  # which sets the prior
        if (steady and remaining < 0.002 * fit.noise) or not share:
            break
        previous = gain
    return fit


def _renew_first(fit: Fit, waves: Matrix) -> tuple[Matrix, float]:
    """Moves the first source to the peak that the others leave, then re-estimates it (14) and puts
    it last, or deletes it. Returns the waves and the energy gained."""
    manifold, wave, others = fit.frame.manifold, waves[:1].copy(), waves[1:]
    rest = Fit(fit.frame, others, fit.noise, others["prior"])

    def moved(steps: Matrix) -> Matrix:
        trials = np.repeat(wave, len(steps))
        trials["u"] = manifold.move(trials["u"], steps)
        return trials

    reach = np.zeros(2)
    beams = np.minimum(0.03 / manifold.spread[: manifold.angles], 0.1)
    reach[: manifold.angles] = manifold.step[0] / 2 if manifold.grid_kind == "angles" else beams
    step, energy = dichotomy(lambda steps: rest.criterion(moved(steps)), (0, 0), reach, 15)
    gain = energy - rest.criterion(wave)[0]
    if energy <= fit.noise:
        return others, gain
    wave = moved(step[None])
    wave["prior"] = fit.noise * rest.free_length(wave) / (energy - fit.noise)
    return np.concatenate([others, wave]), gain


def refine_by_dichotomy(fit: Fit) -> Fit:
    """The paper's steps 4 to 6, until a sweep gains next to nothing."""
    frame = fit.frame
    for _ in range(50):
        waves, noise, gain = fit.waves, fit.noise, 0.0
        for _ in range(fit.count):
            waves, gained = _renew_first(fit, waves)
            gain += gained
        fit = Fit(frame, waves, noise)
        negligible = 0.01 * fit.noise / frame.snapshots + 2e-7 * frame.total
        if gain < negligible and abs(fit.noise - noise) < 0.1 * noise:
            break
    return fit
