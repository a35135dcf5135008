"""Reduces the many ways to write a digit, space or sign to the few that the rules know."""

import re
import unicodedata

from .vocabulary import table

_UNUSUAL = re.compile(r"[^\n -~À-ÖØ-öø-ɏ°€£ºª²³]")
_POWER = re.compile(r"(?<=\d)(?:⁻[⁰¹²³⁴-⁹]{1,3}|[⁰¹²³⁴-⁹]{2,3}|[⁰¹⁴-⁹])")
_FOOTNOTE = re.compile(r"(?<=[^\W\d]{4})[¹⁴-⁹][⁰¹²³⁴-⁹]?|(?<=[^\W\d]{4}[.,])[¹²³⁴-⁹][⁰¹²³⁴-⁹]?")
_SAME = table("""
    ‐ ‑ ﹣=-; ‒=–; µ=μ; ˚=°; ∕=/; ∶=:; ⋅ ∙=·; ✕ ✖=×; ´ ʼ=’; №=#; ⩽=≤; ⩾=≥
    ⌀=Ø; ∆=Δ; ∼=~; ≅ ≃=≈; ⇒ ⟶ ➔=→; ▲=↑; ▼=↓
""")
_OPEN_QUOTES = {
    '"': re.compile(r"""(?<![\w.!?])(?:["“„”]|'')(?!\s)[^"“„”]*+$"""),
    "'": re.compile(r"""(?<![\w.!?'])['‘‚](?!\s)(?:[^'‘’]|(?<=\w)['’](?=\w))*+$"""),
}
_BLOCK = 512  # composing is quadratic in a run of accents


def simplify(text: str) -> str:
    """`text` with ASCII digits, plain spaces, composed accents and nothing invisible."""
    if not text.isascii():
        blocks = (text[at : at + _BLOCK] for at in range(0, len(text), _BLOCK))
        text = "".join(unicodedata.normalize("NFC", block) for block in blocks)
        text = re.sub("−(?! )", "-", text)  # With a space after it, it can only be a minus.
        text = _FOOTNOTE.sub("", text)
        text = _POWER.sub(lambda found: "^" + unicodedata.normalize("NFKC", found[0]), text)
    return _UNUSUAL.sub(lambda found: _plain(found[0]), text)


def open_quotes(text: str) -> str:
    """A plain mark for each kind of quotation that is still open at the end of `text`."""
    return "".join(mark for mark, opened in _OPEN_QUOTES.items() if opened.search(text))


def _plain(character: str) -> str:
    category = unicodedata.category(character)
    if character in _SAME:
        return _SAME[character]
    if category[0] == "N":
        return _number(character)
    if character.isspace() or category == "Cc":
        return " "
    if category[0] == "C" or "\ufe00" <= character <= "\ufe0f" or category == "Me":
        return ""
    # Full-width forms, and signs such as ℃ and ㎏ that stand for several characters.
    if "！" <= character <= "～" or character in "℃℉ℓ" or "㍱" <= character <= "㏟":
        return "".join(_SAME.get(part, part) for part in unicodedata.normalize("NFKC", character))
    return character


def _number(character: str) -> str:
    if (digit := unicodedata.digit(character, None)) is not None:
        return str(digit)
    if re.fullmatch(r"\d+⁄\d+", fraction := unicodedata.normalize("NFKC", character)):
        return f" {fraction}"
    return f" {unicodedata.numeric(character, 0):.12g} "
