"""The int8 layers give the reference's bits on every back end."""

import numpy as np
import pytest

from pydoa._native import ffi, lib
from pydoa.network import SHIPPED, Model, Network
from pydoa.network.model import Layer
from pydoa.reference import network as reference
from tools import int8_cores
from tools.int8_cores import CORES, random_layer

NAMES = ("PORTABLE", "AVX2", "AVX512", "NEON")
BACKENDS = [n for n in NAMES if lib.doa_backend_available(getattr(lib, f"DOA_BACKEND_{n}"))]
# inputs, outputs, count: one tile, an odd number of them, and each remainder of a batch
SHAPES = [(16, 16, 1), (48, 80, 7), (272, 32, 6), (32, 48, 101)]


@pytest.fixture(params=BACKENDS)
def backend(request):
    return getattr(lib, f"DOA_BACKEND_{request.param}")


def in_c(function, backend, layer, inputs):
    """Runs in buffers of the exact size, with the layer at an odd address."""
    data = np.frombuffer(b"\0" + layer.to_bytes(), np.int8).copy()[1:]
    view = ffi.new("doa_int8_layer *", [inputs.shape[1], len(layer.bias), ffi.from_buffer(data)])
    kind = "int32" if function == lib.doa_int8_sums else "int8"
    results = np.empty((len(inputs), len(layer.bias)), kind)
    given, written = ffi.from_buffer("int8_t[]", inputs), ffi.from_buffer(f"{kind}_t[]", results)
    return function(backend, view, len(inputs), given, written), results


def extreme_layer():
    """The largest sums of either sign, and biases and multipliers at the ends of their range."""
    ends = np.array([-(2**31), -1, 0, 1, 2**20, 2**31 - 1], np.int32)
    weight, bias, multiplier = (a.ravel()[:64] for a in np.meshgrid([-128, 127], ends, ends[::-1]))
    weights = np.repeat(weight.astype(np.int8)[:, None], 4096, axis=1)
    return Layer(weights, bias, multiplier), np.full((1, 4096), 127, np.int8)


def halfway_layer():
    """Sums of -3, -2, ... times a quarter."""
    bias = np.array([-3, -2, -1, 0, 1, 2, 3, 5, 6, 7, 10, 505, 506, 509, 510, 9999], np.int32)
    layer = Layer(np.zeros((16, 16), np.int8), bias, np.full(16, 2**30, np.int32))
    return layer, np.zeros((1, 16), np.int8)


def cases():
    rng = np.random.default_rng(1)
    return [*(random_layer(rng, *shape) for shape in SHAPES), extreme_layer(), halfway_layer()]


@pytest.mark.report("CMSIS-NN 214")
def test_halves_round_upward(backend):
    levels = in_c(lib.doa_int8_activations, backend, *halfway_layer())[1]
    assert levels.tolist() == [[0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 126, 127, 127, 127, 127]]


def test_layers_are_exact(backend):
    for layer, inputs in cases():
        for name in ("sums", "activations"):
            status, found = in_c(getattr(lib, f"doa_int8_{name}"), backend, layer, inputs)
            assert status == lib.DOA_OK
            np.testing.assert_array_equal(found, getattr(reference, name)(layer, inputs))


@pytest.mark.report("CMSIS-NN 214")
def test_the_shipped_model_is_exact_at_every_layer(backend):
    model = Model.load(SHIPPED)
    first = inputs = np.random.default_rng(2).integers(0, 128, (200, model.design.inputs), np.int8)
    for layer in model.network.layers[:-1]:
        found = in_c(lib.doa_int8_activations, backend, layer, inputs)[1]
        inputs = reference.activations(layer, inputs)
        np.testing.assert_array_equal(found, inputs)
        assert len(np.unique(inputs)) > 50
    expected = reference.sums(model.network.layers[-1], inputs)
    np.testing.assert_array_equal(Network(model, backend).forward(first), expected)


@pytest.mark.parametrize("name", CORES)
def test_arm_cores_are_exact(name, program, tmp_path):
    core = CORES[name]
    program("arm-none-eabi-gcc" if core.megahertz else "aarch64-linux-gnu-gcc")
    program("qemu-system-arm" if core.megahertz else "qemu-aarch64")
    image = int8_cores.build(core, tmp_path)
    expected = {"Cortex-M4F": "PORTABLE", "Cortex-M55": "HELIUM"}.get(name, "NEON")
    for layer, inputs in cases():
        found = int8_cores.run(core, image, layer, inputs)
        assert found.backend == getattr(lib, f"DOA_BACKEND_{expected}")
        np.testing.assert_array_equal(found.sums, reference.sums(layer, inputs))
        np.testing.assert_array_equal(found.activations, reference.activations(layer, inputs))
    # CMSIS-DSP 1.10.3 takes these for the product alone, by tools/int8_cores.py.
    if limit := {"Cortex-M4F": 150_460, "Cortex-M55": 13_125}.get(name):
        square = random_layer(np.random.default_rng(0), 256, 256, 1)
        assert 4096 < int8_cores.run(core, image, *square).instructions[0] < limit


def test_bad_arguments_give_a_status():
    layer, inputs = random_layer(np.random.default_rng(3), 32, 16, 2)
    negative = inputs.copy()
    negative[-1, -1] = -1
    for backend, given in [(0, negative), (0, inputs[:, :24].copy()), (99, inputs)]:
        assert in_c(lib.doa_int8_sums, backend, layer, given)[0] == lib.DOA_ERROR_ARGUMENT
    assert lib.doa_int8_sums(0, ffi.NULL, 1, ffi.NULL, ffi.NULL) == lib.DOA_ERROR_ARGUMENT

    network = Network(Model.load(SHIPPED))
    with pytest.raises(ValueError, match="from 0 to 127"):
        network.forward(np.full((1, 128), -1, np.int8))
    for wrong in (np.zeros((1, 128)), np.zeros((1, 32), np.int8)):
        with pytest.raises(ValueError, match=r"int8, shaped \(count, 128\)"):
            network.forward(wrong)
