"""Files of named arrays: NPY, NPZ, MAT, HDF5 and CSV. No reader unpickles or runs anything."""

from __future__ import annotations

import math
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from pydoa.files.recording import warn_truncated
from pydoa.files.text import Table

MAX_LOADED_VALUES = 2**29  # in one variable of a format that must be loaded whole

_MAT_NUMBERS = re.compile(r"double|single|u?int\d+")
_COMPLEX_FIELDS = [("real", "imag"), ("r", "i"), ("re", "im")]


@dataclass
class Variable:
    """An array of numbers that is read only when it is sliced."""

    shape: tuple[int, ...]
    read: Callable[[tuple[slice, ...]], NDArray]

    @classmethod
    def of(cls, values: NDArray) -> Variable:
        return cls(values.shape, values.__getitem__)

    @classmethod
    def loaded_by(cls, shape: tuple[int, ...], load: Callable[[], NDArray]) -> Variable:
        loaded = cache(load)

        def read(index: tuple[slice, ...]) -> NDArray:
            if math.prod(shape) > MAX_LOADED_VALUES:
                raise ValueError(
                    f"this format is loaded whole, up to {MAX_LOADED_VALUES:,} values, and the "
                    f"array is {shape}: save it as NPY or HDF5"
                )
            return np.asarray(loaded()[index])

        return cls(shape, read)

    @property
    def dtype(self) -> np.dtype:
        return self.read((slice(1),) * len(self.shape)).dtype


Variables = dict[str, Variable]


def _is_numeric(dtype: np.dtype) -> bool:
    return dtype.kind in "iufc" or dtype.names in _COMPLEX_FIELDS


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    major, _ = npy.read_magic(stream)
    try:
        return (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(stream)
    except TokenError:
        raise ValueError("the NPY header is damaged") from None


def open_npy(path: Path) -> Variables:
    with path.open("rb") as stream:
        shape, fortran, dtype = _npy_header(stream)
        offset = stream.tell()
    if not _is_numeric(dtype):
        raise ValueError(f"the array holds {dtype}, not numbers, and pickled objects are not read")
    held = (path.stat().st_size - offset) // dtype.itemsize
    if held < math.prod(shape):
        outer, *inner = shape[::-1] if fortran else shape or (1,)
        kept = (held // math.prod(inner), *inner)
        shape = kept[::-1] if fortran else kept
        warn_truncated(path, f"{kept[0]} of its {outer} rows are left")
    if not math.prod(shape):
        raise ValueError(f"the array is empty, with the shape {shape}")

    def read(index: tuple[slice, ...]) -> NDArray:
        # A map that stayed open would keep every page that was read in memory.
        return np.array(np.memmap(path, dtype, "r", offset, shape, "F" if fortran else "C")[index])

    return {"": Variable(shape, read)}


def open_npz(path: Path) -> Variables:
    def unzip(member: str | None, read: Callable[[Any], Any]) -> Any:
        try:
            with zipfile.ZipFile(path) as archive:
                return read(archive.open(member) if member else archive)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"the NPZ archive is damaged or truncated: {error}") from None

    variables = {}
    for member in unzip(None, zipfile.ZipFile.namelist):
        if member.endswith(".npy"):
            shape, _, dtype = unzip(member, _npy_header)
            if _is_numeric(dtype):
                load = partial(unzip, member, npy.read_array)
                variables[member.removesuffix(".npy")] = Variable.loaded_by(shape, load)
    return variables


def open_mat(path: Path) -> Variables:
    from scipy.io import matlab

    def call(function: Callable[..., Any], **options: Any) -> Any:
        try:
            with path.open("rb") as stream:
                return function(stream, **options)
        except (matlab.MatReadError, OSError, TypeError, IndexError, zlib.error) as error:
            raise ValueError(f"the MAT file is damaged or truncated: {error}") from None

    def load(name: str) -> Any:
        return call(matlab.loadmat, variable_names=[name])[name]

    def fields(name: str, value: NDArray) -> Variables:
        if value.dtype.names and value.size == 1:
            parts = [fields(f"{name}/{key}", value[key].item()) for key in value.dtype.names]
            return {key: variable for part in parts for key, variable in part.items()}
        numeric = isinstance(value, np.ndarray) and value.dtype.kind in "iufc"
        return {name: Variable.of(value)} if numeric else {}

    if call(matlab.matfile_version)[0] == 2:  # MATLAB's -v7.3
        return open_hdf5(path)
    variables = {}
    for name, shape, kind in call(matlab.whosmat):
        if _MAT_NUMBERS.fullmatch(kind):
            variables[name] = Variable.loaded_by(shape, partial(load, name))
        elif kind == "struct":
            variables |= fields(name, load(name))
    return variables


def open_hdf5(path: Path) -> Variables:
    import h5py

    variables: Variables = {}

    def visit(name: str, node: Any) -> None:
        for key in node.attrs:  # the sample rate is often one
            if node.attrs.get_id(key).dtype.kind in "iuf" and np.size(node.attrs[key]) == 1:
                variables[f"{name}/{key}"] = Variable.of(np.ravel(node.attrs[key]))
        if not isinstance(node, h5py.Dataset) or not _is_numeric(node.dtype) or not node.size:
            return
        if "MATLAB_class" not in node.attrs:
            variables[name] = Variable(node.shape, lambda index: np.asarray(node[index]))
        elif _MAT_NUMBERS.fullmatch(np.bytes_(node.attrs["MATLAB_class"]).decode()):
            # MATLAB's axes are stored in reverse. A transposed covariance would mirror bearings.
            variables[name] = Variable(node.shape[::-1], lambda index: node[index[::-1]].T)

    try:
        file = h5py.File(path, "r")
        visit("", file)
        file.visititems(visit)
    except (OSError, RuntimeError, KeyError, TypeError) as error:
        raise ValueError(f"the HDF5 file cannot be read: {error}") from None
    return variables


def open_csv(path: Path) -> Variables:
    """A column for each channel, or a row. A first column headed "time" gives the rate."""
    table = Table(path)
    if any(re.search(r"\d[ij]\)?$", cell) for cell in table.rows[-1].cells):
        return {"": Variable.of(_complex_table(path))}
    first = next((n for n, row in enumerate(table.rows) if row.numbers >= 2), None)
    if first is None:
        raise ValueError("no rows of numbers found")
    body = table.rows[first:]
    width = max(len(row.cells) for row in body)
    start = 0 if body[0][0] else 1  # pandas heads its column of row numbers with nothing
    if body[0].cells[start:] == [str(n) for n in range(width - start)]:
        body = body[1:]  # columns headed by their numbers
    else:
        start = 0
    values = np.array(table.values(body, {str(n + 1): n for n in range(start, width)}))
    heading = table.rows[-len(body) - 1][0].lower() if len(body) < len(table.rows) else ""
    if not re.fullmatch(r"#? ?(t|time|seconds)([ _]*[(\[]?s[)\]]?)?", heading) or len(body) < 2:
        return {"": Variable.of(values)}
    rate = (len(values) - 1) / (values[-1, :1] - values[0, 0])
    return {"": Variable.of(values[:, 1:]), "rate": Variable.of(rate)}


def _complex_table(path: Path) -> NDArray:
    """As NumPy and MATLAB write it: 1.5+2j or 1.5+2i."""
    text = re.sub(r"(?<=\d)i\b", "j", path.read_text("utf-8-sig"))
    return np.loadtxt(text.splitlines(), complex, delimiter="," if "," in text else None, ndmin=2)
