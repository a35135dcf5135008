"""Random texts and lexicons, and what must hold for each. A benchmark runs them at length."""

# ruff: noqa: SIM905
import math
import random

from wyoming_pockettts.errors import LimitError
from wyoming_pockettts.text.lexicon import MAX_RESULT_CHARS
from wyoming_pockettts.text.normalize import LANGUAGES
from wyoming_pockettts.text.segmenter import Segmenter
from wyoming_pockettts.text.segments import Pause, Sentence
from wyoming_pockettts.text.sentences.splitter import MAX_SENTENCE_CHARS

_TEXT = (
    "The|the|It|Der|am|Mai|Danach|light|is|on|No.|Dr.|St.|z.|B.|J.|U.S.|etc.|Min.|min.|3|19|3.|24.12."
    "|19,4|21.5|°C|%|€|1.|2)|sensor.a_b|https://a.example/b_c?d=1&e|iPhone|你好|。|，|」|é|e\u0301|٣|½"
    "|.|.|!|?|...|…|,|,|;|:|-|–|\"|'|«|»|“|”|(|)|¿|😀|👍🏽|1\ufe0f\u20e3|\u200d|\x00|\ud800|:)|:smile:"
    "|\\n|on.The|'s|Hauptstr.|med.|EE. UU."
).split("|")
_SPACE = [" "] * 12 + ["\n", "\n", "\n\n", "\r\n", "\r", "\t", "\u00a0", "  ", "\u2028"]
_MARKUP = [
    *"*,**,_,__,`,```,```\n,```py\n,~,~~,~~~\n,#,# ,## ,- ,* ,+ ,> ,|, | ,---,|--|--|,\\,\\*".split(
        ","
    ),
    *"[,],](,[x] ,[a](http://b.c),![a](b.png),[^1],&,&amp;,&#49;,&#10;,&lt;,&nbsp;,<,>,</,/>".split(
        ","
    ),
    *"[pause],[pause 1.5s],[pause 99s],[speed 0.8],[speed 1],[voice a],[chime],[volume ".split(","),
    *"<think>,</think>,<speak>,</speak>,<p>,</p>,<s>,</s>,<b>,<br>,<td>,<!--,-->,<x>".split(","),
    *"</prosody>,</voice>,</lang>,</sub>,</say-as>,<![CDATA[,]]>,<?xml ,<|a|>,<a b=,<a@b.c>".split(
        ","
    ),
    *"$|$$|\\(|\\)|\\[|\\]|\\frac{1}{2}|\\times|{|}|^|=|x|[1]|[2, 3]|[[4]]|(http://a.b)".split("|"),
    *"【|†|】|\ue200|\ue201|[source: a]|<sup>1</sup>|[THINK]|[/THINK]|</details>|<summary>".split(
        "|"
    ),
    '<details type="reasoning">',
    "<details>",
    '<prosody rate="slow" volume="+6dB">',
    "<voice name='b'>",
    '<lang xml:lang="de">',
    '<break time="200ms"/>',
    "<break time=1s/>",
    '<sub alias="and">',
    '<say-as interpret-as="characters">',
    '<say-as interpret-as="date" format="dmy">1.2.2026</say-as>',
    '<say-as interpret-as="ordinal">3</say-as>',
]
_LEXICON = [
    *'a|b|The|light|US|C++|é|你| | |=| = | = |\n|\n|\n/|/ = |/i = |/|#| # |"|\\|\\1|\\g<n>'.split(
        "|"
    ),
    *"(|)|(a+)+|(?P<n>.)|(?=(.*))|[|]|[^|.|*|+|?|{2}|{999}|{,9}|\\b|\\d|\\w|^|$|(?i)|(?R)".split(
        "|"
    ),
    *("|", "\n[de]\n", "\n[all]\n", "\n[version 1]\n", "\n[version 2", "\ufeff", "\t", "{e<=3}"),
]


def random_character(rng):
    return chr(rng.randrange(rng.choice([0x80, 0x800, 0x3400, 0x10000, 0x20000, 0x110000])))


def random_text(rng):
    """Mostly short, from the words and marks that the rules look for, with some long runs."""
    pools = (
        [_TEXT] * rng.randint(1, 5) + [_SPACE] * rng.randint(1, 4) + [_MARKUP] * rng.randint(0, 3)
    )
    parts = [rng.choice(rng.choice(pools)) for _ in range(rng.choice([3, 8, 20, 60]))]
    for _ in range(rng.choice([0, 0, 1, 5])):
        parts.insert(rng.randrange(len(parts)), random_character(rng))
    if rng.random() < 0.08:
        at = rng.randrange(len(parts))
        run = "".join(parts[at : at + rng.randint(1, 3)])
        parts[at] = run * (rng.choice([40, 256, 600, 2000, 4000]) // len(run) + rng.randint(-1, 1))
    return "".join(parts)


def random_lexicon(rng):
    return "".join(rng.choice(_LEXICON) for _ in range(rng.choice([5, 15, 60])))


def segment(chunks, language="en", **limits):
    segmenter = Segmenter(language, **limits)
    return [found for chunk in chunks for found in segmenter.feed(chunk)] + segmenter.finish()


def cut(text, rng):
    cuts = sorted(rng.randint(0, len(text)) for _ in range(rng.randint(1, 12)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def _outcome(chunks, language):
    try:
        return segment(chunks, language)
    except LimitError as error:
        return str(error)


def check_segmenter(text, seed):
    """Any chunking gives the same well-formed segments, and a stall loses or repeats nothing."""
    rng = random.Random(seed)
    language = rng.choice([*LANGUAGES, "zh"])
    whole = _outcome([text], language)
    assert _outcome(text, language) == whole, (language, text)
    assert _outcome(cut(text, rng), language) == whole, (language, text)
    if isinstance(whole, str):
        return
    for found in whole:
        if isinstance(found, Sentence):
            assert 0 < len(found.text) <= MAX_SENTENCE_CHARS, text
            assert all(0 <= span.start < span.end <= len(found.text) for span in found.say_as), text
            assert math.isfinite(found.style.speed + found.style.volume), text
        elif isinstance(found, Pause):
            assert 0 <= found.seconds <= 30, text

    segmenter = Segmenter(language)
    hurried = [s for chunk in cut(text, rng) for s in segmenter.feed(chunk) + segmenter.stalled()]
    assert _letters(hurried + segmenter.finish()) == _letters(whole), (language, text)


def _letters(segments):
    text = "".join(found.text for found in segments if isinstance(found, Sentence))
    return "".join(filter(str.isalnum, text))


def check_spoken(rules, text, language):
    """No exception but a limit's, and no digit. Returns whether the text was within the limits."""
    try:
        spoken = rules.preview(text, language)
    except LimitError:
        return False
    assert not any(map(str.isdigit, spoken)), (language, text, spoken)
    spoken.encode()
    return True


def check_lexicon(lexicon, source, text):
    """Any file can be loaded and used, with problems named by line and a bounded result."""
    lexicon.path.write_bytes(source.encode(errors="replace").replace(b"\0", b""))
    assert len(lexicon.apply(text[:MAX_SENTENCE_CHARS], "de")) <= 2 * MAX_RESULT_CHARS, source
    named = "Line ", "The lexicon has version "
    assert all(problem.cause.startswith(named) for problem in lexicon.problems()), source


# Texts that would make a careless reader quadratic: a start, and what is repeated after it.
AWKWARD = {
    "prose": ("", "It is 21.5 °C in the **hall**, says Dr. Lee. "),
    "endless word": ("", "a"),
    "endless number": ("", "7"),
    "endless sentence": ("", "and so "),
    "spaces": ("a", " "),
    "dots": ("", "."),
    "initials": ("", "A. "),
    "stars": ("a", "*"),
    "brackets": ("", "["),
    "angles": ("", "<"),
    "quotes in quotes": ("", "> "),
    "deep HTML": ("", "<b><s>x"),
    "nesting at the limit": ("", "<prosody>" * 32 + "x" + "</prosody>" * 32),
    "unclosed tag": ('<prosody rate="', "slow "),
    "unclosed link": ("[a](http://", "b/"),
    "unclosed think": ("So <think>", "hm "),
    "unclosed subs": ("", '<sub alias="a">b'),
    "prices": ("", "$1 + "),
    "unclosed formula": ("", "\\(\\frac{1}{2} + "),
    "citations": ("a", "[1]"),
    "sums": ("", "1 - "),
    "unclosed fence": ("```\n", "code\n"),
}


def awkward_text(name, length):
    start, unit = AWKWARD[name]
    return start + unit * (length // len(unit))
