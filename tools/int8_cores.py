"""Instructions of the int8 layer and the complex product, beside CMSIS-DSP, on emulated cores.

    python -m tools.int8_cores

It needs gcc-arm-none-eabi and qemu-system-arm, and takes CMSIS-DSP from Arm's cmsisdsp package.
"""

from __future__ import annotations

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pydoa.network.model import TOP, Layer
from pydoa.reference import network as reference
from tools import builds
from tools.builds import ROOT

CMSIS = "cmsisdsp==1.10.3"


class Core(NamedTuple):
    flags: str
    emulated: str  # QEMU's board, or its processor under Linux
    megahertz: int = 0  # of a board's counter
    toolchain: str = ""


CORES = {
    "Cortex-M4F": Core("-mcpu=cortex-m4 -mfpu=fpv4-sp-d16", "mps2-an386", 25, "cortex-m4f"),
    "Cortex-M55": Core("-mcpu=cortex-m55", "mps3-an547", 20, "cortex-m55"),
    "Cortex-A53": Core("-mcpu=cortex-a53", "cortex-a53"),
    "Cortex-A76": Core("-mcpu=cortex-a76", "cortex-a76"),  # has the dot product
}


class Run(NamedTuple):
    sums: NDArray[np.int32]
    activations: NDArray[np.int8]
    backend: int
    instructions: list[int]  # of our layer and CMSIS-DSP's, then of each one's complex product


def build(core: Core, folder: Path, cmsis: Path | None = None) -> Path:
    image, csrc, ports = folder / "layer.elf", ROOT / "csrc", ROOT / "firmware_sim/ports"
    sources = [ROOT / "tools/int8/layer.c"]
    includes = [csrc, csrc / "include", ROOT / "firmware_sim"]
    options = f"{core.flags} -std=c99 -O3 -ffp-contract=fast -fno-math-errno".split()
    if core.megahertz:
        memory_map = "an547" if "an547" in core.emulated else "mps2"
        sources += [ports / "mps/startup.c", *ports.glob("emulated/*.c")]
        includes += [ports, ports / "mps", ports / "emulated"]
        options += ["-mthumb", "-mfloat-abi=hard", "-nostartfiles", "--specs=nano.specs"]
        options += [f"-DBOARD_{memory_map.upper()}", '-DBOARD_NAME=""']
        options += [f"-L{ports}/emulated", f"-T{ports}/mps/{memory_map}.ld"]
    else:
        sources += [csrc / "kernels/int8.c", *csrc.glob("vector/*.c")]
    if cmsis:
        functions = cmsis / "Source/MatrixFunctions"
        sources += [functions / "arm_mat_vec_mult_q7.c", functions / "arm_mat_cmplx_mult_f32.c"]
        includes += [ROOT / "tools/int8", cmsis / "Include", cmsis / "PrivateInclude"]
        options += [
            "-std=gnu99",
            "-DWITH_CMSIS",
            "-DARM_MATH_LOOPUNROLL",
            "-flax-vector-conversions",
        ]
    if core.megahertz:
        sources.append(builds.build(core.toolchain) / "csrc/libdoa.a")  # as a user builds it
    compiler = ["arm-none-eabi-gcc"] if core.megahertz else ["aarch64-linux-gnu-gcc", "-static"]
    options += [f"-I{path}" for path in includes]
    subprocess.run([*compiler, *options, *sources, "-lm", "-o", image], check=True)
    return image


def run(core: Core, image: Path, layer: Layer, inputs: NDArray[np.int8]) -> Run:
    command = f"qemu-aarch64 -cpu {core.emulated}"
    if core.megahertz:
        command = (
            f"qemu-system-arm -M {core.emulated} -display none -monitor none -serial none -nic none"
            " -no-reboot -semihosting -icount shift=7,align=off,sleep=off -kernel"
        )
    sizes = np.array([inputs.shape[1], len(layer.bias), len(inputs)], "<i4")
    request = sizes.tobytes() + layer.to_bytes() + inputs.tobytes()
    reply = subprocess.run(
        [*command.split(), image], input=request, capture_output=True, check=True, timeout=60
    ).stdout
    shape = (len(inputs), len(layer.bias))
    fields = np.dtype([("sums", "<i4", shape), ("levels", "i1", shape), ("report", "<u4", 5)])
    sums, activations, (backend, *ticks) = np.frombuffer(reply, fields)[0]
    instructions = [round(int(t) * 1000 / (128 * (core.megahertz or 1))) for t in ticks]
    return Run(sums, activations, int(backend), instructions)


def random_layer(
    rng: np.random.Generator, inputs: int, outputs: int, count: int
) -> tuple[Layer, NDArray[np.int8]]:
    """A layer whose activations cover their whole range, and inputs for it."""
    spread = int(5000 * inputs**0.5)
    layer = Layer(
        rng.integers(-128, 128, (outputs, inputs), np.int8),
        rng.integers(-spread, spread, outputs, np.int32),
        rng.integers(0, 2**32 * TOP // spread, outputs, np.int32),
    )
    return layer, rng.integers(0, TOP + 1, (count, inputs), np.int8)


def fetch_cmsis(folder: Path) -> Path:
    download = ["download", "--quiet", "--no-deps", "--no-binary=cmsisdsp", CMSIS, "--dest"]
    subprocess.run([sys.executable, "-m", "pip", *download, folder], check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    return folder / CMSIS.replace("==", "-")


def main() -> None:
    layer, inputs = random_layer(np.random.default_rng(0), 256, 256, 1)
    print("| instructions | int8 layer, 256 x 256 | CMSIS-DSP | complex 16 x 16 | CMSIS-DSP |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        cmsis = fetch_cmsis(Path(folder))
        for name, core in CORES.items():
            if core.megahertz:
                found = run(core, build(core, Path(folder), cmsis), layer, inputs)
                if not np.array_equal(found.activations, reference.activations(layer, inputs)):
                    sys.exit(f"the layer is wrong on {name}")
                print("|", " | ".join([name, *(f"{n:,}" for n in found.instructions)]), "|")


if __name__ == "__main__":
    main()
