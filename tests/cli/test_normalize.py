import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

# Text as homes send it, with model-labelled readings. (a|b) means either.
CASES = Path(__file__).with_name("speech.jsonl")


@pytest.fixture
def normalize(tmp_path):
    def run(stdin, *flags):
        command = [sys.executable, "-m", "wyoming_pockettts", "normalize", "--data-dir", tmp_path]
        done = subprocess.run(
            [*command, *flags], input=stdin, capture_output=True, timeout=60, check=False
        )
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run


def test_every_household_case_is_read_right(normalize):
    status, output, errors = normalize(CASES.read_bytes(), "--jsonl")
    assert (status, errors) == (0, "")
    cases = [json.loads(line) for line in CASES.read_text("utf-8").splitlines()]
    wrong = []
    for case, line in zip(cases, output.splitlines(), strict=True):
        spoken = json.loads(line)["spoken"]
        reading = re.sub(r"[^\w(|)]", "", case["reading"].lower())
        if not re.fullmatch(reading, re.sub(r"\W", "", spoken.lower())):
            wrong.append((case["text"], spoken))
    assert wrong == []


def test_plain_text_with_the_lexicon(normalize, tmp_path):
    (tmp_path / "lexicon.txt").write_text("[de]\nHue = Hju\noops")
    status, output, errors = normalize("\ufeff# Hue\r\n- 5 °C".encode(), "--language", "de")
    assert (status, output) == (0, "Hju. fünf Grad Celsius.\n")
    assert "Line 3 of the lexicon is not used. There is no = sign" in errors


def test_a_bad_line_is_named_and_the_rest_goes_on(normalize):
    lines = {
        b"{nope": "Not JSON",
        b"[" * 2000: "Not JSON",
        b'{"text": 5}': 'no "text"',
        b'"text"': 'no "text"',
        b'{"text": "a", "language": "German"}': "such as de",
        b'{"text": "\xff"}': "UTF-8",
        b'{"text": "[pause 31s]"}': "--max-pause",
        b'{"text": "%s"}' % (b"a" * 201): "max_job_chars",
        b"x" * 10_000: "max_job_chars",
    }
    good = b'\n\n{"text": "2\\ud800", "language": "fr"}\r\n{"text": "2", "language": null}'
    status, output, errors = normalize(
        b"\n".join(lines) + good, "--jsonl", "--language", "nl", "--max-job-chars", "200"
    )
    *refused, french, dutch = map(json.loads, output.splitlines())
    assert (status, french, dutch) == (1, {"spoken": "deux"}, {"spoken": "twee"})
    for number, (answer, reason) in enumerate(zip(refused, lines.values(), strict=True), start=1):
        assert answer["error"].startswith(f"Line {number}: ")
        assert reason in answer["error"]
        assert answer["error"] in errors


def test_plain_text_over_a_limit_gives_one_line(normalize):
    status, output, errors = normalize(b"<prosody>" * 3 + b"Hi", "--max-nesting", "2")
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert "--max-nesting" in errors
