"""An exported header gives firmware the answers that Python gives."""

import numpy as np
import pytest

from pydoa import Array, Estimator
from pydoa.export import header
from pydoa.link import Device
from pydoa.pipeline import PipelineSettings
from pydoa.settings import Settings
from pydoa.simulate import Scene, benchmark
from tools.builds import ROOT, build, run

URA = "--array ura:6x4:0.125 --frequency 6000"
WARNINGS = ["-Wall", "-Wextra", "-Wconversion", "-pedantic-errors", "-Werror"]

FIRMWARE = r"""
#include <stdio.h>
#include "bow.h"
#include "stern.h"

static unsigned char workspace[BOW_WORKSPACE_BYTES], tables[BOW_TABLE_BYTES];
static doa_complex snapshots[50 * BOW_CHANNELS];
static doa_report report;

int main(void) {
    doa_pipeline *pipeline;
    doa_estimator *estimator;
    doa_frame frame = {snapshots, 50, 0, 0, 0, NULL};
    if (doa_pipeline_init(&bow_config, workspace, sizeof workspace - 1, &pipeline) == DOA_OK ||
        doa_pipeline_init(&bow_config, workspace, sizeof workspace, &pipeline) != DOA_OK ||
        doa_estimator_init(&bow_config.estimator, tables, sizeof tables, &estimator) != DOA_OK ||
        stern_config.format != DOA_FORMAT_INT16 || !stern_config.pings ||
        fread(snapshots, sizeof snapshots, 1, fopen("frame", "rb")) != 1 ||
        doa_pipeline_frame(pipeline, &frame, &report) != DOA_OK) {
        return 1;
    }
    for (int k = 0; k < report.result.count; k++) {
        printf("%f\n", (double)report.result.sources[k].azimuth);
    }
    return 0;
}
"""


@pytest.mark.parametrize(("compiler", "dialect"), [("gcc", "c99"), ("g++", "c++20")])
def test_firmware_needs_only_the_header(
    cli, program, installed_library, tmp_path, compiler, dialect
):
    rng = np.random.default_rng(0)
    gains, order = np.exp(1j * rng.uniform(-1, 1, 24)), rng.permutation(25)[:24]
    frame = 0.01 * rng.standard_normal((25, 100)).view(complex)
    frame[order] += gains[:, None] * benchmark().snapshots(rng)
    chosen = {
        "frequency": 6000,
        "channels": order,
        "channel_count": 25,
        "calibration": gains,
        "noise": rng.standard_normal((25, 2000)).view(complex),
        "azimuth": (-20, 90),
        "mounting": (3, 0, 0),
        "false_alarm": 1e-5,
    }
    (tmp_path / "bow.h").write_text(header(Settings(benchmark().array, **chosen), "bow"))
    cli(f"export {URA} --rate 30000 --pings --name stern -o stern.h")
    (tmp_path / "main.c").write_text(FIRMWARE)
    (tmp_path / "frame").write_bytes(frame.T.astype("<c8").tobytes())
    library = f"-I{ROOT}/csrc/include", installed_library / "lib/libdoa.a", "-lm"
    run(program(compiler), f"-std={dialect}", *WARNINGS, "main.c", *library)
    expected = Estimator(benchmark().array, **chosen).estimate(frame).azimuth
    assert len(expected) == 3
    np.testing.assert_allclose(np.array(run("./a.out").split(), float), expected, atol=0.01)


def test_the_command_prints_the_size_of_the_pipeline_it_describes(cli):
    done = cli(f"export {URA} --rate 30000 --input int32 --snapshots 20 --track --exclude 1")
    settings = Settings(benchmark().array, frequency=6000, exclude=[1])
    size = PipelineSettings(settings, "int32", 30000, snapshots=20, track=True).workspace_bytes
    assert f"#define DOA_EXPORT_WORKSPACE_BYTES {size}\n" in done.stdout
    assert "int16_t doa_export_channels[24] = {\n    0, -1, 2," in done.stdout
    assert f"{size:,} bytes" in done.stderr


@pytest.mark.parametrize("name", ["9lives", "a b", "x*/y", "a\n", "größe", "", "doa", "DOA_wire"])
def test_a_name_that_is_no_free_identifier_is_refused(name):
    with pytest.raises(ValueError, match="name"):
        header(Settings(benchmark().array, frequency=6000), name)


def test_settings_that_would_fail_on_the_board_fail_here(cli, tmp_path):
    (tmp_path / "a.h").write_text("kept")
    assert "sample rate" in cli(f"export {URA} --rate 8000 -o a.h", status=1).stderr
    assert (tmp_path / "a.h").read_text() == "kept"


@pytest.mark.parametrize("built_in", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_model_is_sent_unless_it_is_built_in(cli, tmp_path, built_in):
    port = "sim"
    cli("export --array ula:16:0.125 --frequency 6000 --method hybrid -o model.h")
    assert "uint8_t doa_export_model[" in (tmp_path / "model.h").read_text()
    if built_in:
        port = f"sim:{build('with-model', f'DOA_EXPORT={tmp_path}/model.h')}/pydoa-sim -"
    scene = Scene(Array.ula(16, 0.125), (-10, 12), snr_db=30)
    snapshot = scene.snapshots(np.random.default_rng(1), 1)
    with Device(port) as device:
        for method in "network", "hybrid":
            device.configure(Settings(scene.array, frequency=6000, method=method))
            expected = Estimator(scene.array, frequency=6000, method=method).estimate(snapshot)
            assert len(expected)
            found = device.estimate(snapshot).sources
            np.testing.assert_allclose(found.azimuth, expected.azimuth, atol=0.01)
        assert (device.statistics.sent < 10_000) == built_in
