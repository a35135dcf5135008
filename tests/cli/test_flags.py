import re

import pytest

from wyoming_pockettts.cli.main import main
from wyoming_pockettts.errors import flag_of
from wyoming_pockettts.settings import Settings


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (["--api-kye", "s3cret"], "--api-kye ... (did you mean --api-key?)"),
        (["--max-nestin", "s3cret"], "did you mean --max-nesting?"),
        (["--hf_token=s3cret"], "did you mean --hf-token?"),
        (["--ha-token s3cret"], "its value as two arguments"),
        (["-api-key", "s3cret"], "--help"),
        (["--api-key", "my", "s3cret"], "quotes"),
        (["--http-without-key=s3cret"], "--http-without-key"),
        (["--hf-token", "s3cret", "voices", "add", "--base", "x"], "the command before the flags"),
        (["voices", "--hf-tokn", "s3cret", "list"], "choose from"),
        (
            ["say", "Hello.", "-o", "-", "--mqtt", "mqtt://ann:s3cret@broker"],
            "arguments: --mqtt ...",
        ),
    ],
)
def test_a_mistyped_flag_gets_advice_that_does_not_repeat_its_value(line, advice, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(line)
    error = capsys.readouterr().err
    assert advice in error
    assert "s3cret" not in error


def shown(capsys, *line):
    with pytest.raises(SystemExit, match="0"):
        main(line)
    return re.findall(r"^  (--[a-z-]+)", capsys.readouterr().out, re.MULTILINE)


def test_help_has_the_flags_that_homes_use_and_help_all_has_each_once(capsys):
    few, every = shown(capsys, "--help"), shown(capsys, "--help-all")
    assert {"--language", "--voice", "--uri", "--api-key", "--mqtt", "--help-all"} <= set(few)
    assert len(few) < 20
    assert set(map(flag_of, Settings.model_fields)) <= set(every)
    assert len(every) == len(set(every))
    assert "--max-nesting" in shown(capsys, "voices", "list", "--help-all")
