"""Signs that are arithmetic only in a sum: - : / x and !."""

import re

from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import MatchContext, Rule

_OPERAND = r"[(√]{0,3}-?(?:\d{1,12}(?:[.,]\d{1,12})?[a-z]?|[a-zπ])[)!²³%]{0,3}(?![^\W_])"
_STEP = rf" ?[-–−+*x×·÷/:^] ?{_OPERAND}"
_REST = re.compile(rf"(?:{_OPERAND})?(?:{_STEP}){{1,8}}|!(?:{_STEP}){{0,8}}")
_SURE_SIGN = re.compile(r"[=×÷*√^]| \+ ")
_SUM_BEFORE = re.compile(r"(?:[=×÷*^]| \+) ?\(?[\w.,]{0,12}[)²³]? ?$")
_RESULT = re.compile(r" ([^\W\d]+)(?: [^\W\d]+)? -?\d")


def is_sum(context: MatchContext) -> bool:
    """Whether the match, which starts at a sign or the number before it, is part of a sum."""
    found = _REST.match(context.match.string, context.match.start())
    if not found:
        return False
    rest = found.string[found.end() : found.end() + 40]
    if re.match(r" ?[=≈]", rest) or _SURE_SIGN.search(found[0]):
        return True
    meanings = context.language.evidence.meanings
    if re.match(r" ?\?", rest) and any(
        Meaning.QUESTION in meanings("before", word) for word in context.before(1)
    ):
        return True
    # Without its spaces, a dash or colon is a range or a time unless the sum is beyond doubt.
    if not re.search(r"[/!x]|[-–:] ", found[0]):
        return False
    if (result := _RESULT.match(rest)) and Meaning.RESULT in meanings("after", result[1]):
        return True
    return found[0] != "!" and bool(_SUM_BEFORE.search(context.left) or context.near(Meaning.SUM))


def _sign(context: MatchContext) -> str | None:
    language, sign = context.language, context[0]
    follows_operand = context.follows_number or re.search(r"(?:[)²³!]|\b\d*[a-z]) $", context.left)
    if not follows_operand or not is_sum(context):
        return None
    if sign == "!":
        return language.terms["factorial"]
    return (
        language.terms["minus"] if sign in "-–" else language.symbols["×" if sign == "x" else "÷"]
    )


def _power(context: MatchContext) -> str:
    return context.language.terms["squared" if context[1] == "2" else "cubed"]


RULES = (
    Rule("ws", r"[-–:/]|x(?= ?[\d(])|(?<=\d)!", _sign),
    Rule("s", r"\^([23])(?![.,]?\d)", _power),
    Rule("s", r"\^(?=[-(\w])", lambda context: context.language.symbols["^"]),
    Rule("s", "−", lambda context: context.language.terms["minus"]),
    Rule("s", "⁄", lambda context: context.language.symbols["÷"]),
    Rule("s", "√", lambda context: context.language.terms["root"]),
    Rule("w", r"π(?![^\W\d_²³]{2})", lambda _: "pi"),
)
