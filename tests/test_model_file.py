"""The model file, and the features that the C library makes from it."""

import pickle
import struct
import zlib
from itertools import pairwise

import numpy as np
import pytest

from pydoa._native import ffi, lib
from pydoa.network import SHIPPED, Model, Network, scenes
from pydoa.network.model import MAX_BYTES, Design, Layer, Stack
from pydoa.reference import network as reference
from tools.int8_cores import random_layer

UNEVEN = np.array([0, 0.4, 0.9, 1.6, 2.0, 2.7, 3.1])


def random_model(spectra=True, positions=UNEVEN, field=(-10.0, 40.0)):
    rng = np.random.default_rng(0)
    design = Design.plan(positions, field, 2, spectra)

    def stack(*widths):
        return Stack(
            tuple(random_layer(rng, *pair, 1)[0] for pair in pairwise(widths)), np.ones(16)
        )

    return Model(design, stack(design.inputs, 16, 16), stack(design.evidence, 16))


def with_word(data, index, value, kind="<i"):
    """Changes a word of the header, and makes the checksum right again."""
    data = bytearray(data)
    struct.pack_into(kind, data, 4 * index, value)
    struct.pack_into("<I", data, 12, zlib.crc32(data[16:]))
    return bytes(data)


def test_the_shipped_model_is_for_the_papers_array():
    model = Model.load(SHIPPED)
    assert model.data == SHIPPED.read_bytes()
    assert len(model.data) <= 512_000
    np.testing.assert_array_equal(np.diff(model.design.positions), np.full(15, 0.5))
    assert (model.design.field, model.design.sources) == ((-25, 25), 4)
    assert pickle.loads(pickle.dumps(model)).data == model.data


@pytest.mark.report("tflite-micro 2602")
@pytest.mark.parametrize("version", [0, 2])
def test_an_unknown_version_is_refused(version):
    with pytest.raises(ValueError, match=f"format version {version}") as caught:
        Model.from_bytes(with_word(random_model().data, 1, version))
    assert caught.value.status == lib.DOA_ERROR_MODEL_VERSION


def test_damage_is_refused_with_its_cause(tmp_path):
    data = random_model().data
    for damaged, cause in [
        (b"", "not a model file"),
        (pickle.dumps(random_model()), "not a model file"),
        (data[:-1], f"has {len(data) - 1} bytes, and should have {len(data)}"),
        (data + b"\n", "should have"),
        (data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (data + bytes(MAX_BYTES), "limit of 16 MiB"),
    ]:
        (tmp_path / "bad.doan").write_bytes(damaged)
        with pytest.raises(ValueError, match=f"bad.doan .*{cause}"):
            Model.load(tmp_path / "bad.doan")


@pytest.mark.parametrize("value", [-1, 0, 17, 4112, 2**31 - 1])
@pytest.mark.parametrize("index", [4, 5, 6, 7, 8, 9, 10, 13, 14, 15])
def test_sizes_that_disagree_are_refused(index, value):
    with pytest.raises(ValueError, match="contradict"):
        Model.from_bytes(with_word(random_model().data, index, value))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e9])
@pytest.mark.parametrize("index", [11, 12, 16, 23])
def test_wild_tables_are_refused(index, value):
    with pytest.raises(ValueError, match="contradict"):
        Model.from_bytes(with_word(random_model().data, index, value, "<f"))


@pytest.mark.parametrize("spectra", [True, False])
@pytest.mark.parametrize("positions", [UNEVEN, np.arange(16) / 2, np.arange(4) / 2])
def test_c_makes_the_references_inputs(positions, spectra):
    """One layer that copies five of the inputs shows them."""
    design = Design.plan(positions, (-10.0, 40.0), 2, spectra)
    rng = np.random.default_rng(4)
    drawn = scenes.draw(rng, design.positions, design.field, np.full(20, 2), np.arange(0, 80, 4))
    snapshots = drawn.snapshots * 10.0 ** rng.integers(-25, 25, (20, 1))
    expected = reference.features(design, snapshots)
    for first in range(0, design.inputs - 4, 4):
        copy = np.eye(16, design.inputs, first, np.int8)
        layer = Layer(copy, np.zeros(16, np.int32), np.zeros(16, np.int32))
        network = Network(Model(design, Stack((layer,), np.ones(16))))
        found = [network.outputs(snapshot) for snapshot in snapshots]
        np.testing.assert_allclose(found, expected[:, first : first + 5], atol=0.505)


def test_the_bare_network_checks_its_input_and_memory():
    model = random_model()
    network = Network(model)
    assert np.isfinite(network.outputs(np.zeros(7))).all()
    for bad in (np.nan, np.inf):
        with pytest.raises(ValueError, match="NaN"):
            network.outputs([bad, *np.ones(6)])
    with pytest.raises(ValueError, match=r"shaped \(7,\)"):
        network.outputs(np.ones(8))

    view, sizes = ffi.new("doa_model *"), ffi.new("size_t[2]")
    assert lib.doa_model_open(ffi.NULL, 0, view) == lib.DOA_ERROR_MODEL_MISSING
    assert lib.doa_network_size(view, sizes, sizes + 1) == lib.DOA_ERROR_ARGUMENT
    assert lib.doa_model_open(model.data, len(model.data), view) == lib.DOA_OK
    lib.doa_network_size(view, sizes, sizes + 1)
    tables, scratch = ffi.new("char[]", sizes[0] + 1), ffi.new("char[]", sizes[1] + 1)
    made, outputs = ffi.new("doa_network **"), ffi.new("float[5]")
    snapshot = ffi.new("doa_complex[7]", [(1, 0)] * 7)
    for short, status in [(1, lib.DOA_ERROR_WORKSPACE), (0, lib.DOA_OK)]:
        assert lib.doa_network_init(0, view, tables + 1, sizes[0] - short, made) == status
    for short, status in [(1, lib.DOA_ERROR_WORKSPACE), (0, lib.DOA_OK)]:
        room = sizes[1] - short
        assert lib.doa_network_run(made[0], snapshot, scratch + 1, room, outputs) == status
    assert list(outputs) == network.outputs(np.ones(7)).tolist()
