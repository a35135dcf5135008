"""`say`, `bench` and the entry point, as real processes."""

import io
import json
import subprocess

import pytest
import soundfile

from tests.support.server import COMMAND


@pytest.fixture(scope="module")
def run(pocket_folder, tmp_path_factory):
    shared = ["--model", pocket_folder, "--precision", "int8", "--seed", "1"]
    shared += ["--data-dir", tmp_path_factory.mktemp("data")]

    def run(*arguments, **options):
        command = [*COMMAND, *arguments[:1], *shared, *arguments[1:]]
        return subprocess.run(command, capture_output=True, check=False, **options)

    return run


def test_a_file_and_a_pipe_get_the_same_audio(run, tmp_path):
    assert run("say", "It is 5 °C.", "-o", tmp_path / "out.flac").returncode == 0
    piped = run("say", "-", "-o", "-", input="It is 5 °C.".encode())
    assert soundfile.info(tmp_path / "out.flac").format == "FLAC"
    from_file, from_pipe = (
        soundfile.read(source, dtype="int16")[0]
        for source in (tmp_path / "out.flac", io.BytesIO(piped.stdout))
    )
    assert from_file.any()
    assert from_file.tolist() == from_pipe.tolist()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (["--voice", "nobody"], "no voice 'nobody'. Choose from: alba, marius."),
        (["--speed", "fast"], "--speed: Input should be a valid number"),
        (["--data-dir", "/dev/null/data"], "Cannot write to /dev/null/data"),
        (["-o", "missing/out.wav"], "Cannot write missing/out.wav: there is no such folder"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_file(wrong, message, run, tmp_path):
    result = run("say", "Hello.", "-o", "out.wav", *wrong, cwd=tmp_path, text=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert message in line
    assert not list(tmp_path.iterdir())


def test_bench_reports_its_figures(run):
    figures = json.loads(run("bench", "--runs", "1", "--json").stdout)
    assert (figures["model"], figures["voice"], figures["precision"]) == ("english", "alba", "int8")
    assert {"first_audio_ms", "times_real_time", "peak_memory_mb"} < set(figures)
