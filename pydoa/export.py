"""Settings as a C header, with the exact memory that they need, and the library as two files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pydoa import _native
from pydoa._native import ffi, lib
from pydoa.errors import check
from pydoa.files import output
from pydoa.link.messages import members
from pydoa.pipeline import FRAME_SNAPSHOTS, Pipeline, PipelineSettings
from pydoa.settings import Settings

DEFAULT_NAME = "doa_export"
LIBRARY_FILES = "doa.c", "doa.h"
_TWO_FILES = Path(_native.__file__).with_name("two_files")
_VALUES_A_LINE = {"positions": 3, "channels": 16, "calibration": 3, "noise": 3, "model": 16}

_TEMPLATE = """\
/* Written by pydoa export. The sizes are exact, and the same on every target.
 *
 *     static unsigned char workspace[{NAME}_WORKSPACE_BYTES];
 *     doa_pipeline *pipeline;
 *     doa_pipeline_init(&{name}_config, workspace, sizeof workspace, &pipeline);
 */
#ifndef {NAME}_H
#define {NAME}_H

#ifndef DOA_PIPELINE_H
#include "{include}"
#endif

#if !defined(DOA_FINGERPRINT) && defined(__has_include)
#if __has_include("doa/fingerprint.h")
#include "doa/fingerprint.h"
#endif
#endif
#if defined(DOA_FINGERPRINT) && DOA_FINGERPRINT != {fingerprint}
#error "this header was exported for another build of the library: export it again"
#endif

#define {NAME}_SENSORS {sensors}
#define {NAME}_CHANNELS {channels}
#define {NAME}_WORKSPACE_BYTES {workspace}

/* For an estimator alone, made from {name}_config.estimator. */
#define {NAME}_TABLE_BYTES {tables}
#define {NAME}_SCRATCH_BYTES {scratch}

/* The most work that the estimate of a frame of {snapshots} snapshots can take, in units of about
 * one instruction of a Cortex-M4F. */
#define {NAME}_WORK_BOUND {bound:.0f}

{arrays}static const doa_pipeline_config {name}_config = {config};

#endif
"""
_ALIGNED = "#ifdef __GNUC__\n__attribute__((aligned(64)))\n#endif\n"


def write_library(folder: str | Path) -> None:
    """Writes the library as doa.c and doa.h, which need no flags and no include paths."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in LIBRARY_FILES:
        with output(Path(folder, name)) as partial:
            partial.write_bytes((_TWO_FILES / name).read_bytes())


def _fingerprint() -> str:
    return re.findall(r"#define DOA_FINGERPRINT (\w+)", (_TWO_FILES / "doa.h").read_text("utf-8"))[
        0
    ]


def work_bound(settings: PipelineSettings) -> float:
    """The most work that the estimate of one of the pipeline's frames can take."""
    pipeline = Pipeline(settings)
    snapshots = settings.snapshots or FRAME_SNAPSHOTS
    return float(lib.doa_estimator_work_bound(pipeline._estimator, snapshots))


def header(
    settings: Settings | PipelineSettings, name: str = DEFAULT_NAME, include: str = "doa/pipeline.h"
) -> str:
    """The text of a header, in C99 and C++20, whose names all start with `name`.

    It includes the library's header by the path `include`, unless that has been done before it.
    """
    if not re.fullmatch(r"[\w .,+=@()-]+(/[\w .,+=@()-]+)*", include):
        raise ValueError(f"C cannot include a file by the path {include!r}: choose a plainer one")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"the name must be a C identifier that starts with a letter, not {name!r}")
    if name.lower() == "doa" or re.fullmatch("doa_(?!export).*", name.lower()):
        raise ValueError(f"the name {name!r} would clash with the library's own: choose another")
    if isinstance(settings, Settings):
        settings = PipelineSettings(settings, format="frames")
    bound = work_bound(settings)  # refuses here what would fail to initialise on the board
    config = settings.to_c()
    tables, scratch = ffi.new("size_t *"), ffi.new("size_t *")
    check(lib.doa_estimator_size(ffi.addressof(config, "estimator"), tables, scratch))
    values = members(config.estimator)
    arrays = [
        _array(f"{name}_{member}", values[member], across)
        for member, across in _VALUES_A_LINE.items()
        if member in values
    ]
    return _TEMPLATE.format(
        include=include,
        fingerprint=_fingerprint(),
        name=name,
        NAME=name.upper(),
        sensors=config.estimator.sensor_count,
        channels=settings.channel_count,
        workspace=settings.workspace_bytes,
        tables=tables[0],
        scratch=scratch[0],
        snapshots=settings.snapshots or FRAME_SNAPSHOTS,
        bound=bound,
        arrays="".join(arrays),
        config=_initialiser(config[0], name, ""),
    )


def _literal(value: Any) -> str:
    if isinstance(value, np.complexfloating):
        return f"{{{_literal(value.real)}, {_literal(value.imag)}}}"
    if isinstance(value, float | np.floating):
        return f"{np.float32(value)!s}f"  # the shortest digits that give the same float
    return str(value)


def _array(name: str, values: NDArray[Any], across: int) -> str:
    kind = {"f": "float", "i": "int16_t", "c": "doa_complex", "u": "uint8_t"}[values.dtype.kind]
    texts = list(map(str, values.tolist()) if kind == "uint8_t" else map(_literal, values))
    lines = [f"    {', '.join(texts[at : at + across])},\n" for at in range(0, len(texts), across)]
    aligned = _ALIGNED if kind == "uint8_t" else ""
    return f"{aligned}static const {kind} {name}[{len(texts)}] = {{\n{''.join(lines)}}};\n\n"


def _initialiser(struct: Any, name: str, indent: str) -> str:
    """Every member, in order, as C++ asks."""
    lines = []
    for member, layout in ffi.typeof(struct).fields:
        kind, value = layout.type.kind, getattr(struct, member)
        if kind == "struct":
            text = _initialiser(value, name, indent + "    ")
        elif kind == "pointer":
            text = f"{name}_{member}" if value else "NULL"
        elif kind == "array":
            text = f"{{{', '.join(map(_literal, value))}}}"
        else:
            text = layout.type.elements[value] if kind == "enum" else _literal(value)
        lines.append(f"{indent}    .{member} = {text},\n")
    return f"{{\n{''.join(lines)}{indent}}}"
