"""The library as doa.c and doa.h, and the firmware pages' recipes, followed to the letter."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from test_docs import shell

from pydoa.link import Device
from pydoa.settings import Settings
from pydoa.simulate import benchmark
from tools.builds import ROOT, build, run

PAGE = (ROOT / "docs" / "firmware.md").read_text("utf-8")
URA = "--array ura:6x4:0.125 --frequency 6000"
WARNINGS = ["-Wall", "-Wextra", "-Wconversion", "-Wdouble-promotion", "-pedantic", "-Werror"]

START = """
#include "settings/sonar.h"
static unsigned char workspace[DOA_EXPORT_WORKSPACE_BYTES];
int main(void) {
    doa_pipeline *pipeline;
    return doa_pipeline_init(&doa_export_config, workspace, sizeof workspace, &pipeline) != DOA_OK;
}
"""


def block(page, heading, language):
    return re.search(rf"(?s)```{language}\n(.*?)```", page.split(f"# {heading}\n")[1])[1]


def test_the_two_files_carry_their_licences(cli):
    cli("export --library out")
    assert sorted(path.name for path in Path("out").iterdir()) == ["doa.c", "doa.h"]
    for name in "doa.c", "doa.h":
        assert "the pydoa contributors" in Path("out", name).read_text()
    source = Path("out/doa.c").read_text()
    assert ("kf_bfly2" in source) == ("Mark Borgerding" in source.partition("*/")[0])
    assert re.findall(r'#\s*include\s*"(.*)"', source) == ["doa.h"] and str(ROOT) not in source


def test_what_export_cannot_write_is_refused(cli):
    assert "--array" in cli("export", status=2).stderr
    assert "library's own" in cli(f"export {URA} --library . -o doa.h", status=2).stderr
    assert "plainer" in cli(f"""export {URA} --library 'a"b' -o a.h""", status=1).stderr
    assert not list(Path().iterdir())


@pytest.fixture
def exported(cli):
    Path("settings").mkdir()
    Path("main.c").write_text(START)
    cli(f"export {URA} --rate 30000 --library library -o settings/sonar.h")


def test_they_build_with_no_flags_and_a_header_for_other_sources_does_not(program, exported):
    run(program("cc"), "main.c", "library/doa.c", "-lm")
    run("./a.out")
    header = Path("library/doa.h")
    header.write_text(re.sub(r"(define DOA_FINGERPRINT) \w+", r"\1 1", header.read_text()))
    for name, message in ("main.c", "export it again"), ("library/doa.c", "different exports"):
        with pytest.raises(RuntimeError, match=message):
            run("cc", "-fsyntax-only", name)


def test_a_header_for_other_sources_does_not_build_with_cmake_either(cli, installed_library):
    cli(f"export {URA} -o sonar.h")
    command = "cc", "-fsyntax-only", "-xc", f"-I{installed_library}/include", "sonar.h"
    run(*command)
    Path("sonar.h").write_text(re.sub(r"!= 0x\w+", "!= 1", Path("sonar.h").read_text()))
    with pytest.raises(RuntimeError, match="export it again"):
        run(*command)


@pytest.mark.parametrize(
    "command",
    [
        "gcc -std=c99 -DDOA_DEVICE",
        "clang -DDOA_SMALL=1",
        "aarch64-linux-gnu-gcc",
        "arm-none-eabi-gcc",
        "arm-none-eabi-gcc -mcpu=cortex-m55 -mfloat-abi=hard",
        "riscv64-unknown-elf-gcc --specs=picolibc.specs -march=rv32imac -mabi=ilp32",
    ],
)
def test_each_compiler_takes_them_without_warnings(program, exported, command):
    compiler, *flags = command.split()
    run(program(compiler), *flags, "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "library/doa.c")
    run(compiler, *flags, *WARNINGS, "-fsyntax-only", "main.c")


def test_a_compiler_other_than_gcc_is_given_none_of_its_extensions(program, exported):
    """Clang stands in for MSVC, which is not at hand."""
    other = program("clang"), "-fgnuc-version=0", "-D_MSC_VER=1930", "-DDOA_DEVICE"
    run(*other, "-std=c99", "-pedantic-errors", "-fsyntax-only", "library/doa.c")
    for path in Path("library").iterdir():  # the system's own headers may use what they like
        path.write_text(re.sub(r"#\s*include\s*<.*", "", path.read_text()))
    words = set(re.findall(r"\w+", run(*other, "-E", "-P", "library/doa.c")))
    assert "doa_estimate" in words
    assert not list(filter(re.compile("restrict$|__(attribute|builtin|atomic|asm)").match, words))


@pytest.mark.slow
def test_a_device_made_of_the_two_files_validates(program, cli, fft):
    """The simulator's own line and clock are its port."""
    cli("export --library .")
    Path("port.h").write_text('#include "doa.h"\n')
    Path("main.c").write_text(
        """#include "doa.h"
        #include "line.h"
        static char pool[16 << 20];
        uint32_t port_stack_used(void) { return 0; }
        int main(void) {
            line_open(1);
            device_run(&(port_description){"two", CLOCK_HZ, 0, 4096, 1 << 20, pool, sizeof pool});
        }"""
    )
    host = ROOT / "firmware_sim" / "ports" / "host"
    sources = "main.c", host / "posix.c", "doa.c"
    run(program("cc"), "-O1", "-DDOA_DEVICE", "-I.", f"-I{host}", *sources, "-lm")
    assert "skip" not in cli("validate --port sim:./a.out --frames 3").stdout


def test_private_names_may_repeat(program, tmp_path):
    for name in "csrc", "firmware_sim", "cmake":
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "LICENSE", tmp_path)
    (folder := tmp_path / "csrc" / "new").mkdir()
    for name, value in ("one", 1), ("two", 20):
        (folder / f"{name}.h").write_text(
            f"#define STEP {value}\n"
            "typedef struct { int size, (*gamma)(void); } box;\n"
            "static inline int doa_twice(int x) { return 2 * x; }\n"
        )
        (folder / f"{name}.c").write_text(
            f"""#include <stddef.h>\n#include "new/{name}.h"\n#define LIMIT {value}
            enum {{ FIRST = {value}, SECOND }};
            struct pair {{ int size, index; }};
            static const int table[] = {{FIRST, SECOND}}, size = {value};
            static int gamma(void) {{ return LIMIT; }} /* which <math.h> has too */
            static int (*const index)(void) = gamma;
            int doa_{name}(void) {{
                const box b = {{.size = size, .gamma = index}};
                const struct pair pair = {{(int)offsetof(box, size), table[0]}};
                return doa_twice(b.gamma()) + (&b)->size + pair.size + pair.index + STEP;
            }}\n"""
        )
    (tmp_path / "hash.h").write_text("#define DOA_FINGERPRINT 1\n")
    (tmp_path / "main.c").write_text(
        "int doa_one(void), doa_two(void);\nint main(void) { return doa_one() + doa_two() - 105; }"
    )
    run(sys.executable, "cmake/two_files.py", ".", "hash.h", cwd=tmp_path)
    run(program("cc"), "-Werror", "main.c", "doa.c", "-lm", cwd=tmp_path)
    run(tmp_path / "a.out")


def test_the_pinger_locator_runs_in_32_kb(program, cli, capfd):
    program("arm-none-eabi-gcc"), program("qemu-system-arm")
    shutil.copytree(ROOT / "examples", "examples")
    shell(f"exec </dev/null\n{block(PAGE, 'A whole pinger locator', 'sh')}")
    said = capfd.readouterr().out
    assert int(re.search(r"RAM: +(\d+) B +32 KB", said)[1]) <= 32 * 1024
    found = np.array([row.split(",")[1:7] for row in re.findall(r"\$PDOAS.*", said)], float)
    truth = [(0.5 + n, 40 + 3 * n, -30) for n in range(4)]
    np.testing.assert_allclose(found[:, [0, 4, 5]], truth, atol=1)
    assert "$PDOAT" in said

    folder = "examples/pinger_locator"
    line = f"--array {folder}/array.csv --facing 0,0,-1 --frequency 30000 --rate 200000 --pings"
    done = cli(f"estimate {folder}/adc.raw --raw int16 {line} --format json")
    pings = map(json.loads, done.stdout.splitlines())
    expected = [(ping["time"], ping["sources"][0]["azimuth"]) for ping in pings]
    np.testing.assert_allclose(found[:, [0, 4]], expected, atol=0.02)
    print(said)


BOARD = r"""
#include <stdint.h>
#include <unistd.h>

static volatile uint8_t *ring;
static size_t ring_bytes, filled;

void uart_receive_circularly(volatile uint8_t *to, size_t bytes) { ring = to; ring_bytes = bytes; }
void uart_send(const uint8_t *bytes, size_t count) { while (count--) (void)!write(1, bytes++, 1); }
uint32_t cycle_counter(void) { return 0; }
size_t uart_dma_remaining(void) {
    uint8_t byte;
    if (read(0, &byte, 1) != 1) _exit(0);
    ring[filled++ % ring_bytes] = byte;
    return ring_bytes - filled % ring_bytes;
}

void adc_start_circularly(int16_t *buffer, size_t values) { (void)buffer, (void)values; }
void adc_stop(void) {}
int uart_has_input(void) { return 1; }

void board_main(void);
int main(void) { board_main(); }
"""


@pytest.mark.slow
def test_the_porting_example_builds_as_its_page_says_and_answers(program, tmp_path):
    program("cmake"), program("arm-none-eabi-gcc")
    live = (ROOT / "docs" / "live.md").read_text("utf-8")
    (tmp_path / "port.c").write_text(block(PAGE, "Port to a board", "c"))
    (tmp_path / "adc.c").write_text(block(live, "Give a port its ADC", "c"))
    (tmp_path / "board.c").write_text(BOARD)
    (tmp_path / "pydoa").symlink_to(ROOT)
    (tmp_path / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.20)
        project(firmware C)
        add_subdirectory(pydoa)
        add_library(port port.c adc.c)
        target_link_libraries(port doa::device)
        if(NOT CMAKE_CROSSCOMPILING)
          add_executable(board board.c)
          target_link_libraries(board port)
        endif()
        """
    )
    cross = build("cortex-m4f", "DOA_BOARD=", source=tmp_path, folder=tmp_path / "cross")
    assert (cross / "libport.a").exists() and not list(cross.rglob("*.elf"))
    here = build("port", source=tmp_path, folder=tmp_path / "here")
    with Device(f"sim:{here}/board") as device:
        assert device.capabilities.name == "my board"
        device.configure(Settings(benchmark().array, frequency=6000))
        assert len(device.estimate(benchmark().snapshots(np.random.default_rng(0))).sources) == 4
