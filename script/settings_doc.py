#!/usr/bin/env python3
"""Writes the tables of docs/reference/settings.md from the settings' own descriptions."""

from pathlib import Path

from wyoming_pockettts.cli.flags import describe, title_of
from wyoming_pockettts.settings import SERVER_GROUPS, SPEECH_GROUPS

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "settings.md"
MARK = "<!-- script/settings-doc writes the rest of this page from wyoming_pockettts/settings/. -->"


def render() -> str:
    """The page as it should be: its own prose down to the mark, and then a table per group."""
    page = f"{PAGE.read_text(encoding='utf-8').partition(MARK)[0]}{MARK}\n"
    for group in SPEECH_GROUPS + SERVER_GROUPS:
        page += f"\n## {title_of(group)}\n\n| Flag | Meaning |\n| --- | --- |\n"
        for name, field in group.model_fields.items():
            meaning = describe(field).replace("|", "\\|").replace("*", "\\*")
            page += f"| `--{name.replace('_', '-')}` | {meaning} |\n"
    return page


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
