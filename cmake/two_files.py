"""Joins the library into doa.c and doa.h: two_files.py FOLDER FINGERPRINT_H [KISS_FFT_C]

Every header comes once, before the sources. Names that are private to one file may repeat in
another, or in a system header that the other includes, so each gets its file's name as a suffix.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIBRARY, DEVICE = ROOT / "csrc", ROOT / "firmware_sim"
KISS_FFT = "#include <doa_kiss_fft.h>"

RESTRICT = """
#ifdef _MSC_VER /* which knows the standard's word only under /std:c11 */
#define restrict_if_known __restrict
#else
#define restrict_if_known restrict
#endif
"""

INCLUDE = re.compile(r'^# *include "(.+?)".*\n', re.MULTILINE)
DEFINE = re.compile(r"^ *# *define +(\w+)", re.MULTILINE)
FOR_CPP = re.compile(r"#ifdef __cplusplus.*?#endif", re.DOTALL)
DIRECTIVE = re.compile(r"^ *#(?:/\*[\s\S]*?\*/|\\\n|.)*", re.MULTILINE)
# Comments, strings, the names of system headers and numbers are single tokens, so none is renamed.
TOKEN = re.compile(
    r"""/\*[\s\S]*?\*/|//.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
    r"|# *(?:include *<.*?>|pragma.*|\w+)|\.?\d[\w.]*|\w+|->|\S"
)
TAGGED = "struct", "union", "enum"
KEYWORD = re.compile(
    r"_\w*|void|char|short|int|long|float|double|(un)?signed|const|volatile|sizeof"
)


def code(text: str) -> list[re.Match[str]]:
    return [token for token in TOKEN.finditer(text) if not token[0].startswith(("/*", "//"))]


def outline(text: str) -> Iterator[tuple[list[str], int, str]]:
    """Each token's list and index there, and the brackets around it, with S for a struct's braces,
    E for an enum's, and = for the rest of an initialiser at file scope."""
    words, around = [token[0] for token in code(text)] + [""] * 2, ""
    for at, word in enumerate(words[:-2]):
        if word in ")]}" or (word in ",;" and around == "="):
            around = around[:-1]
        yield words, at, around
        if word == "{":
            before = set(words[max(at - 2, 0) : at])
            around += "E" if "enum" in before else "S" if before & {"struct", "union"} else "{"
        elif word in "([" or (word == "=" and not around):
            around += word


def names_pointer(words: list[str], at: int) -> bool:
    """Whether this is the name in a declarator such as (*const name)(void)."""
    return bool(re.search(r"\(\*(const|volatile)?$", "".join(words[max(at - 3, 0) : at])))


def declared(text: str) -> Iterator[tuple[str, bool]]:
    """The names at file scope, but for macros, and whether each is declared static or a type."""
    is_local = False
    for words, at, around in outline(DIRECTIVE.sub("", FOR_CPP.sub("", text))):
        before, word, after = words[at - 1], words[at], words[at + 1]
        if not around and word in ("static", "typedef"):
            is_local = True
        elif not around and (word == ";" or (before, word) == (")", "{")):
            is_local = False
        if not word.isidentifier() or KEYWORD.fullmatch(word):
            continue
        if set(around) <= {"S", "E"} and before in TAGGED and after == "{":
            yield f"{before} {word}", True
        elif around.lstrip("S") == "E" and before in "{,":
            yield word, True
        elif (
            around == "" and after in tuple("([=,;") and [after, words[at + 2]] != ["(", "*"]
        ) or (around == "(" and names_pointer(words, at)):
            yield word, is_local


def renamed(text: str, suffixes: dict[str, str]) -> str:
    """Members keep their names, since they have a scope of their own."""
    pieces: list[str] = []
    done = 0
    for token, (words, at, around) in zip(code(text), outline(text), strict=True):
        is_member = (
            words[at - 1] in (".", "->")
            or (words[at - 1] == "," and words[max(at - 4, 0)] == "offsetof")
            or (around.endswith("S") and words[at + 1] in tuple(";,[:"))
            or (around.endswith("S(") and names_pointer(words, at))
        )
        name = f"{words[at - 1]} {token[0]}" if words[at - 1] in TAGGED else token[0]
        if name in suffixes and not is_member:
            pieces += text[done : token.end()], suffixes[name]
            done = token.end()
    return "".join([*pieces, text[done:]])


def find(name: str, beside: Path) -> Path:
    places = [folder / name for folder in (beside.parent, LIBRARY, LIBRARY / "include")]
    return next(filter(Path.exists, places)).resolve()


@dataclass(eq=False)
class File:
    path: Path
    text: str  # with its fragments (.inc) put in, and its headers taken out
    headers: list[File]  # all that it sees, each after those that it needs

    @property
    def is_public(self) -> bool:
        return self.path.parent.name == "doa" or self.path.name == "port.h"

    @property
    def title(self) -> str:
        return self.path.relative_to(ROOT).as_posix()

    @property
    def macros(self) -> list[str]:
        return list(dict.fromkeys(DEFINE.findall(self.text)))


@cache
def load(path: Path) -> File:
    headers: list[File] = []

    def take_out(line: re.Match[str]) -> str:
        included = load(find(line[1], path))
        is_header = included.path.suffix == ".h"
        headers.extend(included.headers + [included] * is_header)
        return "" if is_header else included.text

    text = INCLUDE.sub(take_out, path.read_text("utf-8"))
    return File(path, text, list(dict.fromkeys(headers)))


def joined(files: list[File]) -> dict[File, str]:
    """The private files' texts, with their names made unique. Headers come before their users."""
    declarations = {file: dict(declared(file.text)) for file in files}
    counts = Counter(name for file in files for name in {*declarations[file], *file.macros})
    own: dict[File, dict[str, str]] = {}
    texts = {}
    for file in files:
        is_source = file.path.suffix == ".c"
        seen = {name: suffix for header in file.headers for name, suffix in own[header].items()}
        # Tags and names with the library's prefix may be public, and change only if they clash.
        names = [
            name
            for name, is_local in declarations[file].items()
            if not name.lower().startswith(("doa_", "struct ", "union ", "enum "))
            or (is_local and counts[name] > 1)
        ]
        # A source's macros end with it. A header's stay, and must differ from all others.
        names += [name for name in file.macros if counts[name] > 1 and not is_source]
        suffix = "" if file.is_public else "_in_" + re.sub(r"\W", "_", file.title.partition("/")[2])
        taken = {
            name for header in file.headers for name in [*declarations[header], *header.macros]
        }
        own[file] = {name: suffix for name in names if name not in taken}
        if not file.is_public:
            text = renamed(file.text, seen | own[file] | {"restrict": "_if_known"}).replace(
                KISS_FFT, ""
            )
            ends = [f"#undef {name}\n" for name in file.macros if is_source and name not in taken]
            texts[file] = f"\n/* ---- {file.title} ---- */\n{text}{''.join(ends)}"
    return texts


def kiss_fft(source: Path) -> str:
    """KISS FFT as the library wraps it."""
    paths: list[Path] = []

    def inlined(path: Path) -> str:
        if path in paths:
            return ""
        paths.append(path)
        return INCLUDE.sub(
            lambda line: inlined(path.parent / line[1]) + "\n", path.read_text("utf-8")
        )

    text = source.read_text("utf-8").replace(
        KISS_FFT, inlined(source.parent / "own/doa_kiss_fft.h")
    )
    return f"\n/* ---- KISS FFT ---- */\n{text}\n"


def comment(*paragraphs: str) -> str:
    lines = (
        "\n\n".join(text.strip() for text in paragraphs if text).replace("*/", "* /").split("\n")
    )
    return "/*" + "".join(f" {line}".rstrip() + "\n *" for line in lines) + "/\n"


def main(folder: str, fingerprint_header: str, kiss_source: str = "") -> None:
    sources = [*LIBRARY.glob("*.c"), *LIBRARY.glob("*/*.c"), *DEVICE.glob("*.c")]
    tops = list(map(load, sorted([*LIBRARY.glob("include/doa/*.h"), *sources])))
    files = list(dict.fromkeys(each for file in tops for each in [*file.headers, file]))
    texts = joined(files)
    kiss = kiss_fft(Path(kiss_source)) if kiss_source else ""
    fingerprint = Path(fingerprint_header).read_text("utf-8")

    def part(chosen: dict[File, str], home: Path) -> list[File]:
        inside = [file for file in chosen if home in file.path.parents]
        return sorted(inside, key=lambda file: file.path.suffix == ".c")

    def for_device(chosen: dict[File, str]) -> str:
        return (
            f"\n#ifdef DOA_DEVICE\n{''.join(map(chosen.__getitem__, part(chosen, DEVICE)))}#endif\n"
        )

    notice = comment(
        "The pydoa library as doa.c and doa.h, which are generated: do not edit them.",
        "Define DOA_SMALL=1 to keep only the method auto and the best back end, and DOA_DEVICE to\n"
        "add the device application. Either must be defined for doa.c and its users alike.",
        (ROOT / "LICENSE").read_text("utf-8"),
        (LIBRARY / "cmake" / "kissfft-notice.txt").read_text("utf-8") if kiss else "",
    )
    public = {file: f"\n{file.text}" for file in files if file.is_public}
    header = [notice, "#ifndef DOA_H\n#define DOA_H\n\n", fingerprint]
    header += [*map(public.__getitem__, part(public, LIBRARY)), for_device(public), "\n#endif\n"]

    # KISS FFT's macros stay defined, so it and the sources that use it come last.
    library = part(texts, LIBRARY)
    source = [
        f'{notice}#include "doa.h"\n\n#if DOA_FINGERPRINT != {fingerprint.split()[-1]}\n',
        '#error "doa.c and doa.h are from different exports"\n#endif\n',
        RESTRICT,
        "#define DOA_HAVE_KISSFFT\n" * bool(kiss),
        *(texts[file] for file in library if KISS_FFT not in file.text),
        for_device(texts),
        kiss,
        *(texts[file] for file in library if KISS_FFT in file.text),
    ]
    Path(folder).mkdir(exist_ok=True)
    for name, pieces in ("doa.h", header), ("doa.c", source):
        Path(folder, name).write_text("".join(pieces), "utf-8", newline="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
