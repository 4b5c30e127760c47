"""Writes the C source of pydoa._native from the headers: generate_extension.py OUTPUT HEADER..."""

import re
import sys
from graphlib import TopologicalSorter
from pathlib import Path

from cffi import FFI

INTEGER_DEFINE = re.compile(r"#define \w+ +-?(0x[0-9a-f]+|\d+)u?l?\s*", re.IGNORECASE)


def declarations(header: Path) -> str:
    """What cffi can read of a header: its types, prototypes and plain integer constants."""
    text = re.sub(r"/\*.*?\*/|//[^\n]*|\\\n", " ", header.read_text("utf-8"), flags=re.DOTALL)
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", text, flags=re.DOTALL)
    return "\n".join(
        line
        for line in text.splitlines()
        if not line.startswith("#") or INTEGER_DEFINE.fullmatch(line)
    )


def in_order_of_use(headers: list[Path]) -> list[Path]:
    includes = {
        header: re.findall(r'#include "(.*)"', header.read_text("utf-8")) for header in headers
    }
    needs = {
        header: [other for other in headers if any(map(other.match, names))]
        for header, names in includes.items()
    }
    return list(TopologicalSorter(needs).static_order())


def main(output: str, *paths: str) -> None:
    headers = in_order_of_use([Path(path) for path in paths])
    ffi = FFI()
    for header in headers:
        ffi.cdef(declarations(header))
    includes = "".join(f'#include "{header.as_posix()}"\n' for header in headers)
    ffi.set_source("pydoa._native", includes)
    ffi.emit_c_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
