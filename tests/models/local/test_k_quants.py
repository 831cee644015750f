"""Our blocks, as the gguf library reads them."""

import gguf
import numpy
import pytest

from agent_magics.models.local.k_quants import WRITERS


def error_of(kind, weights):
    return gguf.dequantize(WRITERS[kind](weights), gguf.GGMLQuantizationType[kind]) - weights


@pytest.mark.parametrize(("kind", "most"), [("Q4_K", 0.08), ("Q6_K", 0.02)])
def test_weights_come_back_closely(kind, most):
    random = numpy.random.default_rng(0)
    weights = (random.normal(size=(8, 1024)) * random.uniform(0.005, 0.05, 32).repeat(32)).astype("f4")
    assert error_of(kind, weights).std() < most * weights.std()


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("value", [0, 0.5, -0.5])
def test_a_block_of_equal_weights(kind, value):
    assert numpy.abs(error_of(kind, numpy.full((1, 256), value, "f4"))).max() < 0.01
