"""SSML's `say-as`: the author names the kind, so nothing is guessed from the context."""

import re

from .amounts import Amount
from .characters import simplify
from .language import Language
from .reader import Reader
from .rules.addresses import spelled
from .rules.codes import phone_number
from .rules.dates import full_year, is_date
from .rules.times import duration


def interpret(reader: Reader, text: str, kind: str, layout: str) -> str:
    """`text` read as `kind`. `layout` is SSML's `format`, such as "dmy" or "ms"."""
    language, text = reader.language, simplify(text).strip()
    kind, layout = kind.strip().lower(), layout.strip().lower()
    spoken: str | None = None
    if kind in {"characters", "spell-out", "verbatim", "letters"}:
        spoken = " ".join(spelled(language, character.upper()) for character in text)
    elif kind in {"digits", "number_digit"} or (kind, layout) == ("number", "digits"):
        spoken = re.sub(r"\d+", lambda run: f" {language.digits(run[0])} ", text)
    elif kind == "telephone" and re.fullmatch(r"[-+()./ \d]+", text):
        spoken = phone_number(language, text)
    elif kind == "ordinal" or (kind, layout) == ("number", "ordinal"):
        found = re.fullmatch(r"(\d{1,6})\.?", text)
        spoken = language.ordinal(int(found[1])) if found else None
    elif kind in {"cardinal", "number"} and re.fullmatch(f"-?{language.patterns['number']}", text):
        amount = language.parse(text)
        spoken = language.amount(amount) if amount else None
    elif kind in {"date", "year"}:
        spoken = _date(language, text, layout or ("y" if text.isdigit() else ""))
    elif kind in {"duration", "time"}:
        spoken = _time(language, text, kind, layout)
    # Whatever digits and symbols are left go through the usual rules.
    return " ".join(reader.read(text if spoken is None else spoken).split())


def _date(language: Language, text: str, layout: str) -> str | None:
    fields = re.split(r"[-./ ]", text.rstrip("."))
    order = "".join(dict.fromkeys(re.findall("[dmy]", layout)))
    if len(fields) != len(order) or not all(re.fullmatch(r"\d{1,4}", part) for part in fields):
        return None
    given = dict(zip(order, fields, strict=True))
    day, month = int(given.get("d", 1)), int(given.get("m", 1))
    year = full_year(given.get("y", ""))
    if not is_date(day, month):
        return None
    if "d" in given and "m" in given:
        return language.date(day, month, year, None)
    parts = (
        language.ordinal(day) if "d" in given else "",
        language.months[month - 1] if "m" in given else "",
        "" if year is None else language.year(year),
    )
    return " ".join(parts)


def _time(language: Language, text: str, kind: str, layout: str) -> str | None:
    if not re.fullmatch(r"\d{1,4}(?:[:.]\d\d){1,2}", text):
        return None
    values = [int(part) for part in re.split("[:.]", text)]
    if kind == "duration":
        units = ("min", "s") if layout == "ms" and len(values) == 2 else ("h", "min", "s")
        return duration(language, list(zip(map(Amount, values), units, strict=False)))
    if len(values) == 2 and values[0] < 25 and values[1] < 60:
        return language.clock(*values)
    return None
