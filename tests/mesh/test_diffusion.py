import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse

from spatialkernel._numerics.diffusion import Diffusion, polynomial_degree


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
    exact = linalg.expm(-time * (operator + dispersion * operator @ operator)) @ values
    diffusion = Diffusion(sparse.csr_array(weights), masses, time, dispersion=dispersion)
    result = pickle.loads(pickle.dumps(diffusion))(values)
    np.testing.assert_allclose(result, exact, atol=1e-5)
    np.testing.assert_allclose(masses @ result, masses @ values, atol=1e-9)


def test_windows_with_one_bound_agree_beyond_the_degree():
    values = np.random.default_rng(0).normal(size=300)
    whole = Diffusion(chain(300), np.ones(300), 8, bound=5)
    assert whole.degree == polynomial_degree(8, 5) < 40
    part = Diffusion(chain(100), np.ones(100), 8, bound=5)(values[:100])
    kept = 100 - whole.degree
    np.testing.assert_allclose(part[:kept], whole(values)[:kept], atol=1e-13)


@pytest.mark.parametrize("time", [5, 5000])
def test_float32_on_an_offset_is_as_good_as_its_rounding(time):
    values = (1e5 + np.random.default_rng(0).normal(size=500)).astype("float32")
    diffusion = Diffusion(chain(500), np.ones(500), time)
    assert diffusion(values).dtype == "float32"
    np.testing.assert_allclose(diffusion(values), diffusion(values.astype(float)), 0, 0.005)
