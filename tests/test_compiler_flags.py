"""The answers are right under the flags and beside the libraries that firmware is built with."""

import re

import numpy as np
import pytest
from click.testing import CliRunner

from pydoa.array import Array
from pydoa.cli import main
from pydoa.link import Device
from pydoa.pipeline import PipelineSettings
from pydoa.settings import Settings
from pydoa.simulate import Scene, benchmark
from tools.builds import ROOT, build, run


def check(port):
    """The device agrees with the reference, refuses what is no number, and can say "unknown"."""
    done = CliRunner().invoke(
        main, ["validate", "--port", port, "--frames", "2", "--timeout", "60"]
    )
    assert done.exit_code == 0, done.output
    rng, scene = np.random.default_rng(0), benchmark()
    settings = Settings(scene.array, frequency=6000)
    with Device(port, timeout=60) as device:
        for bad in np.nan, np.inf, -np.inf:
            frame = scene.snapshots(rng)
            frame[3, 7] = bad
            device.configure(settings)
            for report in (
                device.estimate(frame),
                device.estimate_covariance(np.diag(frame[:, 7].real), 50),
            ):
                assert "NaN or infinity" in report.error
                assert not len(report.sources)

            samples = scene.samples(rng, 30_000, 0.05, 150).astype(np.float32)
            samples[700, 3] = bad
            device.configure(PipelineSettings(settings, "float32", 30_000, pings=True))
            assert ["NaN or infinity" in report.error for report in device.run([samples])] == [True]

        line = Scene(Array.ula(8, 0.125), 20, snr_db=20)
        device.configure(
            PipelineSettings(Settings(line.array, frequency=6000), "frames", track=True)
        )
        *_, report = map(device.estimate, line.frames(rng, 5))
        for found in report.sources, *report.tracks:
            assert found.azimuth == pytest.approx(20, abs=0.5)
            assert np.isnan(found.elevation).all()
        assert len(report.sources) == len(report.tracks) == 1
    return done.stdout


@pytest.mark.slow
def test_an_m4f_image_built_with_ofast(program, tmp_path):
    program("arm-none-eabi-gcc"), program("qemu-system-arm")
    flags = "CMAKE_BUILD_TYPE=Fast", "CMAKE_C_FLAGS_FAST=-Ofast"
    check(f"qemu:{build('cortex-m4f', *flags, folder=tmp_path)}/semihosting.elf")


@pytest.mark.slow
def test_a_host_build_with_ofast_beside_a_fixed_point_kiss_fft(program, fft, tmp_path):
    (tmp_path / "kiss_fft.h").write_text('#error "the application\'s own KISS FFT"\n')
    flags = f"CMAKE_C_FLAGS_FAST=-Ofast -DFIXED_POINT=16 -Dkiss_fft_scalar=short -I{tmp_path}"
    compiler = f"CMAKE_C_COMPILER={program('gcc')}"
    folder = build("fast", "CMAKE_BUILD_TYPE=Fast", flags, compiler, folder=tmp_path / "build")
    printed = check(f"sim:{folder}/pydoa-sim -")
    assert "zoom-fft" in printed
    assert "skip" not in printed
    run("cmake", "--install", folder, "--prefix", tmp_path / "prefix")
    for place in folder, tmp_path / "prefix/share/doc/doa":
        assert "Mark Borgerding" in (place / "kissfft-notice.txt").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "flags"), [("clang", "-O2 -ffast-math"), ("gcc", "-O1 -ffinite-math-only")]
)
def test_a_build_without_cmake(program, tmp_path, compiler, flags):
    patterns = "csrc/*.c", "csrc/*/*.c", "firmware_sim/*.c", "firmware_sim/ports/*.c"
    sources = [path for pattern in patterns for path in ROOT.glob(pattern)]
    sources += [ROOT / "firmware_sim/ports/host" / name for name in ("main.c", "posix.c")]
    folders = "csrc", "csrc/include", "firmware_sim", "firmware_sim/ports"
    includes = [f"-I{ROOT / folder}" for folder in folders]
    run(program(compiler), *flags.split(), *includes, *sources, "-lm", "-o", tmp_path / "sim")
    check(f"sim:{tmp_path}/sim -")


def test_the_c_never_leaves_nan_and_infinity_to_the_compiler():
    """With finite-math flags, these names compile without a word and mean nothing."""
    banned = re.compile(
        r"\b(isnan|isinf|isfinite|isnormal|fpclassify) *\(|\b(NAN|INFINITY|HUGE_VALF?)\b"
    )
    files = [*ROOT.glob("csrc/**/*.[ch]"), *ROOT.glob("csrc/**/*.inc")]
    assert len(files) > 50
    assert [path.name for path in files if banned.search(path.read_text())] == []
