"""Short, seeded runs of the fuzzers. PYDOA_FUZZ_SECONDS makes each a long one."""

import os
import re
import struct
from dataclasses import replace

import numpy as np
import pytest

from pydoa.array import Array
from pydoa.link.messages import config_message
from pydoa.link.wire import Packet, encode, field
from pydoa.pipeline import PipelineSettings
from pydoa.settings import Settings
from pydoa.simulate import Scene
from pydoa.validate.kernels import cases
from tests.test_model_file import random_model
from tools.builds import ROOT, build, run

SANITIZERS = "-g -O1 -fsanitize=address,undefined -fno-sanitize-recover=all"
SCENE = Scene(Array.ura(2, 2, 0.125), 20, 5, snr_db=20)


def configurations():
    plain = Settings(SCENE.array, frequency=6000)
    full = replace(
        plain,
        azimuth=(-60, 60),
        elevation=(-40, 40),
        mounting=(1, 2, 3),
        max_sources=2,
        channels=[3, 2, 1, 0],
        calibration=np.ones(4),
        noise=np.eye(4, dtype=complex),
        noise_snapshots=100,
    )
    others = [
        replace(plain, method="dichotomy", grid_step=20, sources=1),
        replace(plain, method="zoom-fft"),
        Settings(Array.ula(4, 0.125), frequency=6000),
        Settings(Array(np.eye(4, 3) / 10), frequency=6000),
    ]
    pipelines = [PipelineSettings(each, "frames", track=True) for each in [plain, full, *others]]
    pipelines += [
        PipelineSettings(plain, "int16", 16_000, 1900, 4, 1, track=True, channel_delay=1e-6),
        PipelineSettings(plain, "complex64", 1000, pings=True),
    ]
    return [config_message(pipeline.to_c()) for pipeline in pipelines]


def sessions():
    rng = np.random.default_rng(0)
    frame = SCENE.snapshots(rng, 6).T.astype("<c8")
    ping = SCENE.snapshots(rng, 50).T * np.repeat([0.01, 1], 25)[:, None]
    whole = [
        (4, field("data", frame.tobytes())),
        (4, field("data_int16", (frame.ravel().view("<f4") * 1000).astype("<i2").tobytes())),
        (
            4,
            field("covariance", (frame.T @ frame.conj()).tobytes())
            + field("independent", b"\0\0 A"),
        ),
        (3, field("speed", struct.pack("<f", 1490))),
        (3, field("calibration", frame[0].tobytes())),
    ]
    *for_frames, for_samples, for_pings = configurations()
    requests = [[(2, config), *whole] for config in for_frames]
    samples = (4000 * SCENE.samples(rng, 16_000, 0.01, 500)).astype("<i2")
    for config, data in (for_samples, samples), (for_pings, ping.astype("<c8")):
        requests.append([(2, config), (5, field("data", data.tobytes()) + field("gap", bytes(8)))])
    pings = PipelineSettings(Settings(SCENE.array, frequency=6000), "int16", 16_000, pings=True)
    around = field("around", struct.pack("<3I", 40, 90, 3)) + field(
        "length", struct.pack("<Q", 1900)
    )
    for config, send in (for_samples, 1), (for_samples, 3), (config_message(pings.to_c()), 5):
        listen = 8, field("send", struct.pack("<I", send)) + around
        requests += [[(2, config), listen, *more] for more in ([], [(9, b""), (10, b"")])]
    requests += [[(7, case.message(0)), (6, b"")] for case in cases(rng)]
    for session in requests:
        session = [(1, b""), *session]
        if sum(len(message) for _, message in session) < 3000:
            # Input that comes in short pieces leaves the ADC time to play in between.
            cut = b"\x11" if any(kind == 8 for kind, _ in session) else b"\xff"
            yield cut + b"".join(struct.pack("<BBH", k, 0, len(m)) + m for k, m in session)
    line = [Packet(k, 0, n, len(m), 0, m) for n, (k, m) in enumerate([(1, b""), *requests[0]])]
    yield b"\x10" + b"".join(map(encode, line))


def senders():
    return [bytes([3, 200, 255, *[0, 200, 2, 255, 2, 30, 1, 9] * 9])]


def models():
    return [random_model(spectra).data for spectra in (False, True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "seeds", "runs", "least_edges"),
    [
        ("config", configurations, 60_000, 500),
        ("device", sessions, 30_000, 2000),
        ("model", models, 30_000, 1000),
        ("sender", senders, 30_000, 100),
    ],
    ids=["config", "device", "model", "sender"],
)
def test_fuzzing_finds_nothing(program, tmp_path, name, seeds, runs, least_edges):
    clang = program("clang")
    flags = f"CMAKE_C_FLAGS={SANITIZERS} -fsanitize=fuzzer-no-link"
    folder = build("fuzz", f"CMAKE_C_COMPILER={clang}", flags, "CMAKE_BUILD_TYPE=Debug")
    run(
        clang,
        *SANITIZERS.split(),
        "-fsanitize=fuzzer",
        f"-I{ROOT}/csrc/include",
        f"-I{ROOT}/firmware_sim",
        ROOT / f"tests/fuzz/fuzz_{name}.c",
        folder / "firmware_sim/libdoa_device.a",
        folder / "csrc/libdoa.a",
        "-o",
        tmp_path / "fuzzer",
    )
    (corpus := tmp_path / "corpus").mkdir()
    for index, seed in enumerate(seeds()):
        (corpus / str(index)).write_bytes(seed)
    seconds = os.environ.get("PYDOA_FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else [f"-runs={runs}", "-seed=1"]
    said = run("./fuzzer", *length, "-timeout=60", "-max_len=4096", corpus, cwd=tmp_path)
    print(said[-400:])
    assert int(re.findall(r"cov: (\d+)", said)[-1]) > least_edges
