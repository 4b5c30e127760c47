"""The library on other processors and compilers."""

import re
import shlex
import shutil

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from test_listen import RATE, SQUARE, results, sound
from test_stream import assert_agree

from pydoa.cli import main
from pydoa.link import Device
from pydoa.link.ports import SIMULATOR, qemu_command
from pydoa.pipeline import Pipeline, PipelineSettings
from pydoa.settings import Settings
from pydoa.simulate import benchmark
from pydoa.validate import check_kernels
from tools import resources
from tools.builds import CORES, MORE_CORES, ROOT, build, run

HEAP_OR_STDIO = r"malloc|calloc|realloc|free|sbrk|printf|puts|putc|fwrite|fflush|sinit"
STRICT = "CMAKE_COMPILE_WARNING_AS_ERROR=ON"


@pytest.fixture
def images(program):
    program("arm-none-eabi-gcc"), program("qemu-system-arm")
    return lambda core: build(core, STRICT)


def validate(port, *more):
    return CliRunner().invoke(main, ["validate", "--port", port, *more])


@pytest.mark.slow
@pytest.mark.parametrize("core", CORES)
def test_each_image_boots_and_validates_over_its_uart(images, core):
    image = images(core) / "uart.elf"
    assert not re.findall(
        rf"(?m) _*[a-z]*(?:{HEAP_OR_STDIO})(?:_r)?$", run("arm-none-eabi-nm", image)
    )
    done = validate(f"qemu:{image}", "--timeout", "60")
    assert done.exit_code == 0, done.output
    assert "skip" not in done.stdout
    assert ("helium" in done.stdout) == (core == "cortex-m55")


@pytest.mark.slow
@pytest.mark.parametrize("core", MORE_CORES)
def test_more_cores_validate_and_listen(images, program, cli, core):
    if core.startswith("rv32"):
        program("riscv64-unknown-elf-gcc"), program("qemu-system-riscv32")
    folder = images(core)
    done = validate(f"qemu:{folder}/semihosting.elf", "--frames", "1", "--timeout", "120")
    assert done.exit_code == 0, done.output
    assert "skip" not in done.stdout
    soundfile.write("a.wav", sound(0.2), RATE)
    line = f"{SQUARE} --track --format json"
    port = f"qemu:{max(folder.glob('*.elf'))}"  # the UART's image, where there is one
    done = cli(f"listen --port {port} --timeout 60 --adc a.wav {line}")
    assert_agree(results(done), results(cli(f"estimate a.wav {line}")))


def test_an_image_runs_without_a_debugger(images):
    command = qemu_command(images("cortex-m4f") / "uart.elf")
    del command[command.index("-semihosting-config") : command.index("-kernel")]
    with Device(f"sim:{shlex.join(command)}", timeout=60) as device:
        assert device.capabilities.adc is None


@pytest.mark.slow
def test_a_small_build_has_only_auto_and_helium(images):
    port = f"qemu:{resources.build_small('cortex-m55')}/semihosting.elf"
    with Device(port) as device:
        assert device.capabilities.methods == ("auto",)
        assert device.capabilities.backends == ("helium",)
        with pytest.raises(ValueError, match="without DOA_SMALL"):
            device.configure(Settings(benchmark().array, frequency=6000, method="dichotomy"))
    done = validate(port)
    assert done.exit_code == 0, done.output
    assert done.stdout.count("skip") == 4


def test_raw_samples_run_through_the_whole_pipeline_on_the_m7(images):
    scene = benchmark()
    settings = PipelineSettings(Settings(scene.array, frequency=6000), "int16", 30_000, track=True)
    samples = (1000 * scene.samples(np.random.default_rng(0), 30_000, 0.6, 150)).astype(np.int16)
    with Device(f"qemu:{images('cortex-m7')}/semihosting.elf", timeout=60) as device:
        device.configure(settings)
        assert device.workspace_bytes == settings.workspace_bytes
        reports = list(device.run([samples]))
        assert device.cost.instructions > 10_000
        assert 0 < device.cost.stack < 4096
    for report, expected in zip(reports, Pipeline(settings).run([samples]), strict=True):
        np.testing.assert_allclose(report.sources.azimuth, expected.sources.azimuth, atol=0.01)
    assert len(reports[-1].tracks) == 4


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["max", "cortex-a53"])
def test_neon_validates(program, cpu):
    program("aarch64-linux-gnu-gcc")
    simulator = build("aarch64-linux", STRICT) / "pydoa-sim"
    done = validate(f"sim:{program('qemu-aarch64')} -cpu {cpu} {simulator} -", "--frames", "3")
    assert done.exit_code == 0, done.output
    assert "neon" in done.stdout


@pytest.mark.skipif(run("uname", "-m").strip() != "x86_64", reason="the simulator is not x86")
@pytest.mark.parametrize(
    ("cpu", "backends"), [("Nehalem", ("portable",)), ("Haswell", ("portable", "avx2"))]
)
def test_the_packages_own_binary_runs_on_older_x86(program, cpu, backends):
    with Device(f"sim:{program('qemu-x86_64')} -cpu {cpu} {SIMULATOR} -", timeout=60) as device:
        assert device.capabilities.backends == backends
        assert [str(check) for check in check_kernels(device) if not check.passed] == []
        device.configure(Settings(benchmark().array, frequency=6000))
        assert len(device.estimate(benchmark().snapshots(np.random.default_rng(0))).sources) == 4


@pytest.fixture
def altered(program, tmp_path):
    """Gives the port of a simulator that is built with one source file changed."""
    program("cmake")
    for name in "csrc", "firmware_sim":
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "CMakeLists.txt", tmp_path)

    def alter(name, changes):
        text = (tmp_path / name).read_text()
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / name).write_text(text)
        build("altered", "CMAKE_BUILD_TYPE=None", source=tmp_path, folder=tmp_path / "build")
        return f"sim:{tmp_path}/build/pydoa-sim -"

    return alter


@pytest.mark.slow
def test_a_board_with_little_memory_and_a_polled_uart(altered):
    sizes = {"(1024u << 20)": "(96u << 10)", "64u << 10": "64", "1u << 20": "4096"}
    port = altered("firmware_sim/ports/host/main.c", sizes | {"= RECEIVE_ROOM": "= 0"})
    done = validate(port, "--frames", "2")
    assert done.exit_code == 0, done.output
    assert re.findall(r"skip +line, (\w+) .* build the model into", done.stdout) == [
        "network",
        "hybrid",
    ]
    with Device(port) as device, pytest.raises(ValueError, match="use fewer snapshots"):
        device.configure(Settings(benchmark().array, frequency=6000))
        device.estimate(benchmark().snapshots(np.random.default_rng(0), 500))


def test_a_broken_kernel_fails_validation(altered, tmp_path):
    port = altered("csrc/kernels/cholesky.c", {"sqrtf(": "1.001f * sqrtf("})
    done = validate(port, "--frames", "1", "--junit", tmp_path / "j.xml")
    assert done.exit_code == 1
    assert re.search(r"MISS .* cholesky ", done.stdout)
    assert re.search(r"ok .* multiply ", done.stdout)
    assert "<failure" in (tmp_path / "j.xml").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_all_of_the_c_is_strict_c99_without_warnings(program, compiler):
    flags = "CMAKE_C_FLAGS=-pedantic-errors -Werror"
    folder = build(f"strict-{compiler}", f"CMAKE_C_COMPILER={program(compiler)}", flags)
    assert (folder / "pydoa-sim").exists()


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_each_header_compiles_alone_as_cpp(program, compiler):
    headers = sorted((ROOT / "csrc/include/doa").glob("*.h"))
    flags = "-std=c++11 -Wall -Wextra -pedantic-errors -Werror -fsyntax-only -x c++"
    run(program(compiler), *flags.split(), f"-I{ROOT}/csrc/include", *headers)
    assert all('extern "C"' in header.read_text() for header in headers)


@pytest.mark.slow
def test_the_resource_report_is_current_and_within_its_limits(images):
    done = CliRunner().invoke(resources.main, ["--check"])
    assert done.exit_code == 0, done.output


def test_the_resource_check_can_fail():
    rows = {("cortex-m7", "auto"): resources.Use(30_000, 900, 500_000, 600_000)}
    page = "| cortex-m7 | auto | 30,000 | 900 | 500,000 | 600,000 |\n"
    assert resources.problems(rows, page) == []
    rows["cortex-m7", "auto"].typical = 900_000
    over, stale = resources.problems(rows, page)
    assert "over the limit of 600,000" in over
    assert "--write" in stale
