import pytest

from tests.text.fuzzing import segment
from wyoming_pockettts.errors import LimitError
from wyoming_pockettts.text.segmenter import Segmenter
from wyoming_pockettts.text.segments import (
    NO_GAP,
    PARAGRAPH_GAP,
    SENTENCE_GAP,
    Chime,
    Pause,
    SayAs,
    Sentence,
    Style,
)


def read(text, language="en"):
    """The sentences, joined by ÷, and the other segments' names."""
    found = segment([text], language)
    assert segment(text, language) == found
    return "÷".join(s.text if isinstance(s, Sentence) else type(s).__name__ for s in found)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**Kitchen** is *on*, _hall_ __off__, ~~loft~~.", "Kitchen is on, hall off, loft."),
        ("It is **21**°C. ***Warm.*** Enjoy.", "It is 21°C.÷Warm.÷Enjoy."),
        ("Turn on `light.living_room` now.", "Turn on light.living_room now."),
        ("Write `<think>` or `[pause 1s]` there.", "Write <think> or [pause 1s] there."),
        ('See [the **docs**](https://a.example/b_(c) "T").', "See the docs."),
        ("Look: ![a cat](cat.png) here[^1].", "Look: a cat here."),
        ("Open <https://a.example/b>.", "Open https://a.example/b."),
        ("Salt &amp; pepper &lt;b&gt; &#8364;5 \\*really\\*", "Salt & pepper <b> €5 *really*"),
        ("# Status ##\nAll is well\n## Lights\nnone", "Status.÷All is well.÷Lights.÷none"),
        ("Title\n=====\ntext\n\n---\n* * *\nEnd", "Title.÷text.÷End"),
        ("Buy:\n- milk\n* 2 eggs\n  + tea\n• jam", "Buy:÷milk.÷2 eggs.÷tea.÷jam."),
        ("- [x] done\n- [ ] open", "done.÷open."),
        ("1. **Mix** it\n2) Bake.\n3\ufe0f\u20e3 Eat", "1, Mix it.÷2, Bake.÷3, Eat."),
        ("> Be kind.\n>\n> > Always.", "Be kind.÷Always."),
        ("| Room | Temp |\n|:--|--:|\n| Hall | -3 |\n| | 4 | - |", "Room, Temp.÷Hall, -3.÷4."),
        ("| Hall | ✅ | ❌ |\n| Den | ✔️ | ✅ on |", "Hall, yes, no.÷Den, yes, on."),
        ("Room | Temp\n--- | ---\nHall | 21", "Room, Temp.÷Hall, 21"),
        ("Try:\n```yaml\na: 1. B\n```\nThen reload.", "Try:÷Then reload."),
        ("```yaml title=a\nb: 1\n```\nUse ```x``` here.", "Use x here."),
        ("Try:\n~~~\na\n~~~\n````\n```\nb\n````\nDone.", "Try:÷Done."),
        ("Done! 🎉 Lights on 💡 Anything else? 👨‍👩‍👧 🇩🇪", "Done!÷Lights on.÷Anything else?"),
        ("I ❤️ tea 👍🏽! Nice :) :tada:", "I tea!÷Nice"),
        ("✅ Door locked\n🌡️ 21 °C", "Door locked.÷21 °C"),
        ("\ufeffZero\u200b wid\xadth\x00\ud800", "Zero width"),
        ("<think>Check. Then\n\nanswer.</think>\n\nIt is locked.", "It is locked."),
        ("Sure <THINK>hm</THINK>thing.<|im_end|>", "Sure thing."),
        ("Left over.</think> Yes.<!-- a. B -->", "Left over.÷Yes."),
        ("<b>Hi</b><br>CO<sub>2</sub> is <span class='a'>low</span>", "Hi.÷CO2 is low"),
        ("<table><tr><td>Hall</td><td>21</td></tr></table>", "Hall, 21."),
        ("Press <Enter> now.", "Press Enter now."),
        ('<?xml version="1.0"?>\n<speak>\n <s>One</s><s>two</s><odd>!</odd></speak>', "One.÷two."),
        ('<speak>Salt <sub alias="and">&amp;</sub> pepper</speak>', "Salt and pepper"),
        ('<amazon:effect name="whispered">Hush</amazon:effect><mark name="a"/>', "Hush"),
    ],
)
def test_markup_is_not_read(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(("language", "expected"), [("de-AT", "Bad, ja, nein."), ("pl", "Bad.")])
def test_a_ticked_cell_is_read_in_the_texts_language(language, expected):
    assert read("| Bad | ✅ | ❌ |", language) == expected


@pytest.mark.parametrize(
    "text",
    [
        "3 < 5 and 7 > 2",
        "if a<b and c>d",
        "[urgent] The door is open, press [1] or say [2, 3]",
        "[voice message from Ann] [pause for thought] [speed camera] [urgent](now)",
        "3 * 4 is 3*4 and 2**3",
        "sensor.living_room_temperature and a__b",
        "-3 °C outside",
        "+ 3 °C outside",
        "> 5 lights are on",
        "#1 is C# and ~5 at AT&T",
        "1.5 litres at 12:30:45",
        "1998. was the year",
        "C:\\new",
    ],
)
def test_what_only_looks_like_markup_stays(text):
    assert read(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A **bold and `odd start. Next.", "A bold and odd start.÷Next."),
        ('Wait <break time="1s and go.', 'Wait <break time="1s and go.'),
        ("Wait [pause 1s and go.", "Wait [pause 1s and go."),
        ('<sub alias="x">Keep this. And this.', "Keep this.÷And this."),
        ('<say-as interpret-as="digits">12 is kept.', "12 is kept."),
        ("Oops\n```\nThe door is open.", "Oops.÷The door is open."),
        ("Type ```yaml\nThe door is open.", "Type.÷yaml.÷The door is open."),
        ("~~~ Welcome home ~~~", "Welcome home"),
        ("Models write <think> before they reason.", "Models write before they reason."),
        ("An arrow <!-- points left.", "An arrow points left."),
        # A reply that was cut short: what follows was never meant to be heard.
        ("Hello. <think>The user wants", "Hello."),
        ("Run:\n```python\nprint(1)", "Run:"),
    ],
)
def test_unclosed_markup(text, expected):
    assert read(text) == expected


def test_a_long_block_is_hidden_whole():
    block = "Not this. " * 1000
    assert read(f"So <think>{block}</think> yes.\n```\n{block}\n```\nEnd.") == "So yes.÷End."


@pytest.mark.parametrize("opener", [" <think>Hm", "\n```\ncode"])
def test_a_sentence_does_not_wait_for_a_hidden_block(opener):
    assert [s.text for s in Segmenter("en").feed(f"One moment.{opener}")] == ["One moment."]


def test_a_german_list_is_told_from_a_date():
    text = "1. Ofen heizen\n2. Backen\n\n3. Mai ist frei."
    assert read(text, "de") == "1, Ofen heizen.÷2, Backen.÷3. Mai ist frei."


def test_headings_and_items_get_their_gaps():
    gaps = [s.gap for s in segment(["Hi.\n# Title\n- a\n- b\n\n|c|\n|--|\n|d|"])]
    assert gaps == [NO_GAP, PARAGRAPH_GAP, *[PARAGRAPH_GAP, SENTENCE_GAP] * 2]


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("[pause 1.5s]", Pause(1.5)),
        ("[Pause: 1,5 s]", Pause(1.5)),
        ("[pause 250ms]", Pause(0.25)),
        ("[pause 30]", Pause(30)),
        ("[pause]", Pause(0.5)),
        ('<break time="750ms"/>', Pause(0.75)),
        ("<break time=2s/>", Pause(2)),
        ("<break strength='strong'></break>", Pause(0.75)),
        ('<break time="soon" />', Pause(0.5)),
        ("[chime]", Chime(None)),
        ("[chime door-bell]", Chime("door-bell")),
    ],
)
def test_pauses_and_chimes(tag, expected):
    before, found, after = segment([f"Ready{tag}. Go."])
    assert (before.text, found, after.text) == ("Ready", expected, "Go.")


@pytest.mark.parametrize(
    ("tags", "style"),
    [
        ("[speed 0.8]", Style(speed=0.8)),
        ("[speed 2][speed 80%]", Style(speed=0.8)),
        ("[speed 99][volume 0.5]", Style(speed=4, volume=0.5)),
        ("[voice marius]", Style(voice="marius")),
        ("[voice marius][voice default]", Style()),
        ('<prosody rate="slow" volume="loud" pitch="high">', Style(speed=0.8, volume=1.5)),
        ('<prosody rate="-50%" volume="-20dB">', Style(speed=0.5, volume=0.1)),
        ('<prosody rate="2"><prosody rate="150%" volume="50">', Style(speed=3, volume=0.5)),
        ('<prosody rate="nan" volume="+999999dB">', Style(volume=4)),
        ('<speak xml:lang="de-DE"><voice name="anna">', Style(voice="anna", language="de-DE")),
        ('<lang xml:lang="../x">', Style()),
        ('<voice name="a"><prosody rate="2">[volume 2]</voice></prosody>', Style()),
    ],
)
def test_styles(tags, style):
    assert segment([f"{tags} Hello."]) == [Sentence("Hello.", style, NO_GAP)]


def test_a_style_in_mid_sentence_adds_no_gap_and_keeps_its_full_stop():
    assert segment(['It is <prosody rate="50%">very late</prosody>. [voice b]Sleep.']) == [
        Sentence("It is", Style(), NO_GAP, runs_on=True),
        Sentence("very late.", Style(speed=0.5), NO_GAP),
        Sentence("Sleep.", Style(voice="b"), SENTENCE_GAP),
    ]


def test_a_foreign_name_has_no_stop_and_no_gap_around_it():
    assert segment(['Playing <lang xml:lang="de">Die Ärzte</lang> upstairs.']) == [
        Sentence("Playing", Style(), NO_GAP, runs_on=True),
        Sentence("Die Ärzte", Style(language="de"), NO_GAP, runs_on=True),
        Sentence("upstairs.", Style(), NO_GAP),
    ]


@pytest.mark.parametrize(
    ("tag", "language"),
    [("[language de]", "de"), ("[Language: pt-BR]", "pt-BR"), ("[language German]", "de")],
)
def test_the_language_tag_holds_until_the_default_is_asked_for(tag, language):
    found = segment([f"Hi. {tag} Ja. [language default] Bye. Say [language of love]"])
    assert [(s.text, s.style.language) for s in found] == [
        ("Hi.", None),
        ("Ja.", language),
        ("Bye.", None),
        ("Say [language of love]", None),
    ]


def test_a_language_tag_brings_its_own_sentence_rules():
    assert read('<lang xml:lang="de">Am 3. Mai.</lang> Set it to 3. May I?') == (
        "Am 3. Mai.÷Set it to 3.÷May I?"
    )


def test_say_as_marks_its_text_and_is_never_cut():
    (found,) = segment(['On <say-as interpret-as="date" format="dm">3. 5. Ok</say-as>, go.'])
    assert found.text == "On 3. 5. Ok, go."
    assert found.say_as == (SayAs(3, 11, "date", "dm"),)


def test_limits_are_named():
    assert segment(["[pause 2s]"], max_pause=2) == [Pause(2)]
    for tag in ("[pause 2.1s]", '<break time="999999999999s"/>'):
        with pytest.raises(LimitError, match="max-pause"):
            segment([tag], max_pause=2)
    assert read("<prosody>" * 32 + "Deep" + "<p><b>" * 100) == "Deep."
    with pytest.raises(LimitError, match=r"32 levels.*max-nesting"):
        segment(["<prosody>" * 33])
