"""docs/settings.md is made from the code, by script/settings-doc."""

from pathlib import Path

from wyoming_pockettts.cli.flags import describe
from wyoming_pockettts.settings import SERVER_GROUPS, SPEECH_GROUPS

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
OPENING = """# Settings

<!-- Made by script/settings-doc. Change the descriptions in wyoming_pockettts/settings/. -->

Each setting can be a flag, a variable or a line in a TOML file, and they count in that order.

| Flag | Variable | In the file of `--config` or `POCKETTTS_CONFIG` |
| --- | --- | --- |
| `--sentence-silence 0.4` | `POCKETTTS_SENTENCE_SILENCE=0.4` | `sentence_silence = 0.4` |
| `--no-cache` | `POCKETTTS_CACHE=off` | `cache = false` |
| `--model english --model german` | `POCKETTTS_MODEL=english,german` | `model = ["english", "german"]` |
| `--target hall=mqtt:hall` | `POCKETTTS_TARGET=hall=mqtt:hall` | `target.hall = "mqtt:hall"` |

Other users of a machine can see flags, so put secrets in variables or the file. The file may
state `version = 1`. Relative paths start at the working folder. The Wyoming, HTTP and announcement
settings are flags of `serve` and `doctor` only.
"""  # noqa: E501


def render():
    page = OPENING
    for group in SPEECH_GROUPS + SERVER_GROUPS:
        title = group.__doc__.splitlines()[0].rstrip(".")
        page += f"\n## {title}\n\n| Flag | Meaning |\n| --- | --- |\n"
        for name, field in group.model_fields.items():
            meaning = describe(field).replace("|", "\\|").replace("*", "\\*")
            page += f"| `--{name.replace('_', '-')}` | {meaning} |\n"
    return page


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == render(), "run script/settings-doc"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
