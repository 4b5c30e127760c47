"""Files of named arrays: NPY, NPZ, MAT and HDF5. No reader unpickles or runs what a file holds."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from pydoa.files import matlab_worker
from pydoa.files.recording import as_damage, name_of, warn_truncated

MAX_LOADED_VALUES = 2**29  # in one variable of a format that must be loaded whole

_COMPLEX_FIELDS = [("real", "imag"), ("r", "i"), ("re", "im")]

Reader = Callable[[tuple[slice, ...]], NDArray]


@dataclass
class Variable:
    """An array of numbers in a file. Only the reader that `open` gives holds memory or the file."""

    shape: tuple[int, ...]
    dtype: np.dtype
    open: Callable[[], Reader]

    @classmethod
    def of(cls, values: NDArray) -> Variable:
        return cls(values.shape, values.dtype, lambda: values.__getitem__)

    @classmethod
    def loaded_by(
        cls, shape: tuple[int, ...], dtype: np.dtype, load: Callable[[], NDArray]
    ) -> Variable:
        def open() -> Reader:
            if math.prod(shape) > MAX_LOADED_VALUES:
                raise ValueError(
                    f"this format is loaded whole, up to {MAX_LOADED_VALUES:,} values, and the "
                    f"array is {shape}: save it as NPY or HDF5"
                )
            values = load()
            return lambda index: np.array(values[index])  # a view would keep it all in memory

        return cls(shape, dtype, open)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read(self) -> NDArray:
        return np.asarray(self.open()((slice(None),) * len(self.shape)))


Variables = dict[str, Variable]


def _is_numeric(dtype: np.dtype) -> bool:
    return dtype.kind in "iufc" or dtype.names in _COMPLEX_FIELDS


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    major, _ = npy.read_magic(stream)
    return (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(stream)


def _held_shape(name: str, shape: tuple[int, ...], held: int) -> tuple[int, ...]:
    """The part of an array, its slowest axis first, that so many values fill."""
    outer, inner = shape[0], math.prod(shape[1:])
    if held >= outer * inner:
        return max(held // inner, outer) if outer > inner or len(shape) > 2 else outer, *shape[1:]
    if len(shape) != 2 or outer > inner:
        warn_truncated(name, f"{held // inner} of its {outer} rows are left")
        return held // inner, *shape[1:]
    # Each row is a channel, so the last one has lost its end.
    if (length := held - (outer - 1) * inner) <= 0:
        raise ValueError(
            f"it is truncated, and {outer - math.ceil(held / inner)} of its {outer} rows are gone"
        )
    warn_truncated(name, f"its last row ends after {length} of {inner} values, and so do all")
    return outer, length


def open_npy(path: Path) -> Variables:
    with path.open("rb") as stream:
        with as_damage("NPY header"):
            stated, fortran, dtype = _npy_header(stream)
        offset = stream.tell()
        if not _is_numeric(dtype):
            raise ValueError(
                f"the array holds {dtype}, not numbers, and pickled objects are not read"
            )
        if min(stated, default=0) < 1:
            raise ValueError(f"the array is empty, with the shape {stated}")
        held = (path.stat().st_size - offset) // dtype.itemsize
        if held > math.prod(stated):
            stream.seek(offset + math.prod(stated) * dtype.itemsize)
            if stream.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
                raise ValueError("it holds several arrays in a row: save them as one, or as NPZ")
    order = slice(None, None, -1 if fortran else 1)
    shape = _held_shape(name_of(path), stated[order], held)
    strides = [dtype.itemsize * math.prod(stated[order][n + 1 :]) for n in range(len(shape))]

    def read(index: tuple[slice, ...]) -> NDArray:
        # A map that stayed open would keep every page that was read in memory.
        mapped = np.memmap(path, np.uint8, "r")
        return np.array(np.ndarray(shape[order], dtype, mapped, offset, strides[order])[index])

    return {"": Variable(shape[order], dtype, lambda: read)}


def open_npz(path: Path) -> Variables:
    def unzip(member: str | None, read: Callable[[Any], Any]) -> Any:
        with as_damage("NPZ archive"), zipfile.ZipFile(path) as archive:
            return read(archive.open(member) if member else archive)

    variables = {}
    for member in unzip(None, zipfile.ZipFile.namelist):
        if member.endswith(".npy"):
            shape, _, dtype = unzip(member, _npy_header)
            if _is_numeric(dtype):
                load = partial(unzip, member, npy.read_array)
                variables[member.removesuffix(".npy")] = Variable.loaded_by(shape, dtype, load)
    return variables


def open_mat(path: Path) -> Variables:
    with path.open("rb") as file:
        if file.read(128)[124:] in (b"\0\2IM", b"\2\0MI"):  # MATLAB's -v7.3
            return open_hdf5(path)
    return {
        name: Variable.loaded_by(entry[0], entry[1], partial(matlab_worker.ask, "load", path, name))
        if isinstance(entry, tuple)
        else Variable.of(entry)
        for name, entry in matlab_worker.ask("catalogue", path, MAX_LOADED_VALUES).items()
    }


def open_hdf5(path: Path) -> Variables:
    import h5py

    variables: Variables = {}

    def reader(name: str, order: slice) -> Reader:
        with as_damage("HDF5 file"):
            dataset = h5py.File(path, "r")[name]  # the file closes when this is dropped

        def read(index: tuple[slice, ...]) -> NDArray:
            with as_damage("HDF5 file"):
                return np.asarray(dataset[index[order]]).transpose(range(dataset.ndim)[order])

        return read

    def visit(name: str, node: Any) -> None:
        for key in node.attrs:  # the sample rate is often one
            if node.attrs.get_id(key).dtype.kind in "iuf" and np.size(node.attrs[key]) == 1:
                variables[f"{name}/{key}"] = Variable.of(np.ravel(node.attrs[key]))
        if not isinstance(node, h5py.Dataset) or not _is_numeric(node.dtype) or not node.size:
            return
        kind = node.attrs.get("MATLAB_class")
        if kind is None or matlab_worker.NUMBERS.fullmatch(np.bytes_(kind).decode()):
            # MATLAB's axes are stored in reverse. A transposed covariance would mirror bearings.
            order = slice(None, None, 1 if kind is None else -1)
            variables[name] = Variable(node.shape[order], node.dtype, partial(reader, name, order))

    with as_damage("HDF5 file"), h5py.File(path, "r") as file:
        visit("", file)
        file.visititems(visit)
    return variables


CONTAINERS = {
    ".npy": open_npy,
    ".npz": open_npz,
    ".mat": open_mat,
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], open_hdf5),
}
