"""Every example in the manual runs, and every link in it leads somewhere.

A page's examples run in order in one scratch folder. A comment on the line above an example,
`<!-- not run: REASON -->` or `<!-- slow -->`, leaves it out or leaves it to the slow tests.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(
    r"^(?:<!-- (slow|not run): ?[^\n]*-->\n|<!-- (slow) -->\n)?```(python|sh|bash|c)\n(.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
LINKED = "csrc", "cmake", "examples", "firmware_sim", "tools", "CMakeLists.txt"


def examples(page, slow):
    for reason, mark, language, code in EXAMPLE.findall(page.read_text("utf-8")):
        if reason != "not run" and (slow or not (reason or mark)):
            yield language, code


def cases():
    for page in PAGES:
        quick, everything = list(examples(page, False)), list(examples(page, True))
        compiles = [pytest.mark.toolchain] * any(language == "c" for language, _ in quick)
        if quick:
            yield pytest.param(quick, id=page.name, marks=compiles)
        if everything != quick:
            yield pytest.param(everything, id=f"{page.name}-slow", marks=pytest.mark.slow)


def shell(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-euo", "pipefail", "-c", script]
    subprocess.run(command, check=True, timeout=600, env=os.environ | {"PATH": path})


@pytest.mark.parametrize("blocks", list(cases()))
def test_the_examples_run(blocks, tmp_path, monkeypatch, request):
    for name in LINKED:
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in blocks:
        if language == "python":
            exec(compile(code, "example", "exec"), namespace)
        elif language == "c":
            Path("example.c").write_text(code)
            compiler = "cc -std=c99 -Wall -Werror -Wno-unused -I csrc/include example.c"
            if re.search(r"\bint main\(", code):
                library = request.getfixturevalue("installed_library") / "lib" / "libdoa.a"
                shell(f"{compiler} '{library}' -lm && ./a.out")
            else:
                shell(f"{compiler} -c")
        else:
            shell(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
