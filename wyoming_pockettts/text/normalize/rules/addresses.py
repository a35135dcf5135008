"""Web and e-mail addresses, file names and entity ids."""

import re

from wyoming_pockettts.text.normalize.language import Language, MatchContext, Rule
from wyoming_pockettts.text.normalize.vocabulary import words

_DOMAINS = words("""
    automation button calendar camera climate counter cover event fan group humidifier image light
    lock notify number person remote scene schedule script select sensor siren sun switch text timer
    todo tts update vacuum valve weather zone
""")
_ENDINGS = words("""
    com org net edu gov io dev app info local lan home ai tv eu uk us ca au de at ch fr be es mx it
    pt br nl yaml yml json toml txt pdf jpg png wav log csv html py
""")
_SPELLED = words("www http https uk us eu fr nl br pt mx ch io tv pdf csv txt html")
_PART = re.compile(r"[^\W\d_²³]+|\d+|\S")
_START = r"(?<![\w.@/-])"
_PATH = r"(?:[/?#][^\s<>\"]{0,500}(?<![.,;:!?)\]'’”»]))?"


def spelled(language: Language, address: str) -> str:
    """An address with each of its signs named."""

    def say(part: str) -> str:
        if part.isdecimal():
            return language.figure(part, 2)
        if part[0].isalpha():
            return " ".join(part.upper()) if part.lower() in _SPELLED else part
        return language.symbols.get(part, "")

    return " ".join(filter(None, map(say, _PART.findall(address))))


def _address(context: MatchContext) -> str:
    return spelled(context.language, context["address"].rstrip("/"))


def _dotted_name(context: MatchContext) -> str | None:
    first, *_, last = context["name"].split(".")
    is_entity = "_" in first or (first in _DOMAINS and last not in {"com", "org", "net", "gov"})
    if (last in _ENDINGS or first == "www") and not is_entity:
        return _address(context)
    if (is_entity and not last[0].isupper()) or "_" in context["name"]:
        context.end = context.match.end("name")
        return spelled(context.language, re.sub(r"[._]", " ", context["name"]))
    return None


RULES = (
    Rule("w", r"(?i:https?)://(?P<address>[\w.:@-]{0,250}\w" + _PATH + ")", _address),
    Rule("w", r"(?P<address>[a-z]{2,10}://[\w.:@-]{0,250}\w" + _PATH + ")", _address),
    Rule("dw", _START + r"(?P<address>[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,5})", _address),
    Rule(
        "w",
        _START + r"(?P<address>(?P<name>[\w-]{2,63}+(?:\.[\w-]{2,250}+){1,5})"
        r"(?::\d{2,5})?" + _PATH + ")",
        _dotted_name,
    ),
)
