import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, ndimage, sparse, special

from spatialkernel._core.arrays.diffusion import Diffusion


def chain(size):
    return sparse.diags_array([np.ones(size - 1)] * 2, offsets=[-1, 1]).tocsr()


@given(
    seed=st.integers(0, 999),
    size=st.integers(1, 30),
    columns=st.sampled_from([1, 2, 9, 37]),
    time=st.floats(1e-9, 300),
    dispersion=st.sampled_from([0, 0.05]),
)
def test_equals_the_matrix_exponential(seed, size, columns, time, dispersion):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.random((size, size)) * (rng.random((size, size)) < 0.2), 1)
    weights += weights.T
    masses, values = rng.uniform(0.2, 3, size), rng.normal(size=(size, columns))
    operator = (np.diag(weights.sum(1)) - weights) / masses[:, None]
    roots = np.sqrt(masses)[:, None]
    rates, modes = linalg.eigh(roots * operator / roots.T)
    rates = rates * sum((2 * dispersion * rates) ** k / (k + 1) for k in range(8))
    exact = modes * np.exp(-time * rates) @ modes.T @ (roots * values) / roots
    diffusion = Diffusion(sparse.csr_array(weights), masses, time, dispersion=dispersion)
    result = pickle.loads(pickle.dumps(diffusion))(values)
    np.testing.assert_allclose(result, exact, atol=1e-5)
    np.testing.assert_allclose(masses @ result, masses @ values, atol=1e-9)


def test_windows_with_one_bound_agree_beyond_the_degree():
    values = np.random.default_rng(0).normal(size=300)
    whole = Diffusion(chain(300), np.ones(300), 8, bound=5)
    assert whole.degree < 40
    part = Diffusion(chain(100), np.ones(100), 8, bound=5)(values[:100])
    kept = 100 - whole.degree
    np.testing.assert_allclose(part[:kept], whole(values)[:kept], atol=1e-13)


@pytest.mark.parametrize("time", [5, 5000])
def test_float32_on_an_offset_is_as_good_as_its_rounding(time):
    values = (1e5 + np.random.default_rng(0).normal(size=500)).astype("float32")
    diffusion = Diffusion(chain(500), np.ones(500), time)
    assert diffusion(values).dtype == "float32"
    np.testing.assert_allclose(diffusion(values), diffusion(values.astype(float)), 0, 0.005)


def test_a_long_graph_is_swept_in_waves_without_error():
    values = np.random.default_rng(0).normal(size=(3000, 3))
    exact = ndimage.convolve1d(values, special.ive(np.arange(-99, 100), 120), 0, mode="reflect")
    np.testing.assert_allclose(Diffusion(chain(3000), np.ones(3000), 60)(values), exact, atol=1e-5)


def test_a_varying_dispersion_acts_locally_and_conserves_mass():
    rng = np.random.default_rng(0)
    masses, values = rng.uniform(1, 2, 400), rng.normal(size=400)
    field = np.repeat([0, 0.1], 200)
    mixed, plain, corrected = (
        Diffusion(chain(400), masses, 3, dispersion=d)(values) for d in (field, 0, 0.1)
    )
    assert np.abs(plain - corrected).max() > 1e-3
    np.testing.assert_allclose(mixed[:150], plain[:150], atol=1e-5)
    np.testing.assert_allclose(mixed[250:], corrected[250:], atol=1e-5)
    assert masses @ mixed == pytest.approx(masses @ values, abs=1e-10)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_impulse_at_a_tiny_node_keeps_its_low_peak(dtype):
    masses, weights = np.ones(400), chain(400).tolil()
    masses[200] = 1e-4
    weights[199, 201] = weights[201, 199] = 1
    weights[200, [199, 201]] = weights[[199, 201], 200] = 1e-4
    impulse = (np.arange(400) == 200).astype(dtype)
    operator = (np.diag(weights.toarray().sum(1)) - weights.toarray()) / masses[:, None]
    exact = linalg.expm(-500 * operator) @ impulse
    result = Diffusion(weights, masses, 500, tolerance=1e-5)(impulse)
    np.testing.assert_allclose(result, exact, atol=0.02 * exact.max())


def test_a_dispersion_between_those_worked_out_is_interpolated():
    values, field = np.random.default_rng(0).normal(size=400), np.repeat([0.0531, 0.1], 200)
    mixed, alone = (
        Diffusion(chain(400), np.ones(400), 3, dispersion=d)(values) for d in (field, field[0])
    )
    np.testing.assert_allclose(mixed[:150], alone[:150], atol=3e-5)
