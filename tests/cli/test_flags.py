import re

import pytest

from wyoming_pockettts.cli.main import main


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (["--api-kye", "s3cret"], "--api-kye ... (did you mean --api-key?)"),
        (["--hf_token=s3cret"], "did you mean --hf-token?"),
        (["--ha-token s3cret"], "its value as two arguments"),
        (["-api-key", "s3cret"], "--help"),
        (["--api-key", "my", "s3cret"], "quotes"),
        (["--http-without-key=s3cret"], "--http-without-key"),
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


def test_help_has_the_most_used_flags_first_and_each_flag_once(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    flags = re.findall(r"^  (--[a-z-]+)", capsys.readouterr().out, re.MULTILINE)
    assert {"--language", "--voice", "--uri", "--api-key", "--mqtt"} <= set(flags[:16])
    assert "--max-nesting" in flags[16:]
    assert len(flags) == len(set(flags))
