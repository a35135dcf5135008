import asyncio
import io
import sys

import pytest

from tests.support.server import open_parts, until
from tests.support.tone import ToneModel
from wyoming_pockettts.cli import output
from wyoming_pockettts.speech.request import Request


def test_users_text_stays_text_in_a_table(capsys):
    long = "word " * 60 + "end"
    output.print_table(("Name", "About"), [("[/red] :smile:", "\x1b[2Ja\nb"), ("Zoë", long)])
    assert capsys.readouterr().out.splitlines()[1:] == [
        "[/red] :smile:  ?[2Ja b",
        f"Zoë             {long}",
    ]


@pytest.mark.parametrize(
    ("terminal", "expected"), [(True, "50 of 200 MB"), (False, "Downloading [b]tone...\n")]
)
async def test_a_download_is_shown_while_it_lasts(settings, monkeypatch, terminal, expected):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    loop = asyncio.get_running_loop()

    def download(progress):
        progress.report("downloading", 50 * 10**6, 200 * 10**6)
        asyncio.run_coroutine_threadsafe(
            until(lambda: expected in screen.getvalue()), loop
        ).result()

    model = ToneModel("[b]tone", before_load=download)
    async with (
        open_parts(settings, [model], warm=False) as parts,
        output.show_progress(parts.monitor),
    ):
        await parts.service.synthesize(Request(text="Hello."))

    shown = screen.getvalue()
    if terminal:
        assert "Downloading [b]tone" in shown
        assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l"), "the cursor is back"
    else:
        assert shown == expected


def test_a_terminal_without_utf8_gets_question_marks(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    output.print_table(("Name",), [("Zoë",)])
    assert sys.stdout.buffer.getvalue() == b"Name\nZo?\n"
