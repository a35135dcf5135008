"""What a model is given for a sentence."""

import pytest

from tests.support.server import open_parts
from tests.support.tone import ToneModel
from wyoming_pockettts.speech.request import Request


async def speak(settings, model, text):
    """The request's notices."""
    async with (
        open_parts(settings, [model]) as parts,
        parts.service.speak(Request(text=text)) as speech,
    ):
        async for _ in speech:
            pass
    return speech.notices


async def test_writing_that_the_model_cannot_read_is_left_out_with_one_notice(settings, tone):
    notices = await speak(settings, tone, "Playing Кино now. Группа крови. Enjoy.")
    assert [utterance.text for utterance in tone.utterances] == ["Playing now.", "Enjoy."]
    assert ["Cyrillic" in notice for notice in notices] == [True]


@pytest.mark.parametrize(
    ("kind", "said"), [("pocket", "Jest dwadzieścia przecinek trzy."), ("piper", "Jest 20,3.")]
)
async def test_digits_of_another_language_are_written_out_only_for_pocket(settings, kind, said):
    model = ToneModel(languages=("pl",), kind=kind)
    await speak(settings, model, "Jest 20.299999999999997.")
    assert [utterance.text for utterance in model.utterances] == [said]


async def test_only_the_piece_before_a_foreign_name_and_the_name_run_on(settings):
    model = ToneModel(languages=("en", "de"))
    model.split = lambda text: text.split(", ")
    await speak(settings, model, 'Sure, playing <lang xml:lang="de">Die Ärzte</lang> now.')
    assert [(u.text, u.language, u.runs_on) for u in model.utterances] == [
        ("Sure", None, False),
        ("playing", None, True),
        ("Die Ärzte", "de", True),
        ("now.", None, False),
    ]
