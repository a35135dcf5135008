"""Numbers in the languages that have no rules here."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from .amounts import MAX_DIGITS, parse_amount
from .vocabulary import table, words

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

# All others write a decimal comma. "und" is a language that is not known.
_WRITE_A_POINT = words("""
    am ar bn cy fa fil ga gu he hi ja km kn ko ml mr ms mt my ne pa si sw ta te th und ur yue zh zu
""")
# The number library has no word for the decimal mark in most languages.
_MARK_NAMES = table("""
    af da et fo is lb nn no sv=komma; bg=цяло и; bs hr=zarez; ca gl=coma; cs sk=celá; el=κόμμα
    fa=ممیز; fi=pilkku; he=נקודה; hi mr ne=दशमलव; hu=egész; id=koma; lt=kablelis; lv=komats
    pl=przecinek; ro=virgulă; ru=запятая; sl=vejica; sr=зарез; tr=virgül; uk=кома; vi=phẩy
    ja zh=点; ko=점; ar=فاصلة; cy=pwynt; ms=perpuluhan
""")
_FLOAT = re.compile(r"(?<![0-9A-Za-z_.,:])([0-9]{1,15})\.([0-9]{1,40})(?![.,:]?[0-9])")
_UNIT = re.compile(r" ?(?:[°%€$£]|(?:[kM]?Wh?|V|A|k?m|mm|k?g|hPa|bar|[lL])(?![^\W²³]))")
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w.,])[-−])?"
    r"(?P<whole>[1-9][0-9]{0,2}(?:(?P<group>[ \u00a0\u202f.,])[0-9]{3}(?![0-9])){1,4}|[0-9]+)"
    r"(?:(?P<mark>[.,])(?P<decimals>[0-9]+)(?![.,]?[0-9]))?(?P<link>[.:](?=[0-9]))?"
)


def tidy_decimals(text: str, code: str) -> str:
    """Round a template's floats, and give them the language's decimal mark."""

    def tidied(found: re.Match[str]) -> str:
        amount = parse_amount(found[0], ".", dot_groups=False)
        if amount is None or not (code in _WRITE_A_POINT or _is_float(found)):
            return found[0]
        whole = found[1] if amount.decimals == found[2] else str(amount.whole)
        return f"{whole}{_mark(code)}{amount.decimals}" if amount.decimals else whole

    return _FLOAT.sub(tidied, text)


def write_numbers_out(text: str, code: str) -> str:
    """Digits as plain counting words, if the number library knows the language."""
    from unicode_rbnf.engine import RbnfError

    if not (engine := _engine("no" if code == "nb" else code)):
        return text

    def spelled(digits: str, sign: int = 1) -> str:
        if len(digits) > MAX_DIGITS - 3 or (len(digits) > 1 and digits[0] == "0"):
            return " ".join(map(spelled, digits))
        try:
            parts = list(engine.iter_format_number(sign * int(digits), "spellout-numbering"))
        except RbnfError:  # Some languages have no rule for a minus, or for large numbers.
            return f"-{spelled(digits)}" if sign < 0 else digits
        return "".join(parts).replace("\xad", "")

    def written_out(found: re.Match[str]) -> str:
        whole, decimals = found["whole"], found["decimals"] or ""
        if found["group"] == _mark(code):
            whole, _, decimals = (whole + decimals).partition(_mark(code))
        spoken = spelled(re.sub(r"\D", "", whole), -1 if found["sign"] else 1)
        if decimals := re.sub(r"\D", "", decimals):
            is_decimal = _mark(code) in {found["mark"], found["group"]}
            link = _MARK_NAMES.get("no" if code == "nb" else code, ",") if is_decimal else ""
            tail = spelled(decimals) if len(decimals) < 3 else " ".join(map(spelled, decimals))
            spoken = f"{spoken} {link} {tail}"
        before, after = text[found.start() - 1 : found.start()], text[found.end() :][:1]
        return " " * before.isalnum() + spoken + " " * (after.isalnum() or after in {"°", "%"})

    return " ".join(_NUMBER.sub(written_out, text).split())


def _mark(code: str) -> str:
    return "." if code in _WRITE_A_POINT else ","


def _is_float(found: re.Match[str]) -> bool:
    """In these languages 14.30 may be a time, 15.3. a date and 1.250 a thousand and more."""
    whole, decimals, rest = int(found[1]), found[2], found.string[found.end() :][:8]
    if len(decimals) == 3 and 0 < whole < 1000:
        return rest.lstrip().startswith(("°", "%"))
    if len(decimals) > 2 or _UNIT.match(rest):
        return True
    is_date = whole <= 31 and 0 < int(decimals) <= 12 and re.match(r"\.\s*\S", rest)
    return not is_date and not (len(decimals) == 2 and whole <= 24 and int(decimals) < 60)


@lru_cache(maxsize=8)
def _engine(code: str) -> "RbnfEngine | None":
    from unicode_rbnf import RbnfEngine

    return RbnfEngine.for_language(code) if code in RbnfEngine.get_supported_languages() else None
