"""Turns simple LaTeX into the signs that the rules for numbers read."""

from types import MappingProxyType

import regex

_SIGNS = MappingProxyType(
    {"times": "×", "cdot": "×", "div": "÷", "pm": "±", "approx": "≈", "neq": "≠", "ne": "≠"}
    | {"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "lt": "<", "gt": ">", "infty": "∞"}
    | {"to": "→", "rightarrow": "→", "Rightarrow": "→", "pi": "π", "ldots": "…", "dots": "…"}
)
_LAYOUT = regex.compile(r"\\(?:left|right|displaystyle|q?quad|(?:begin|end)\{\w+\*?\})|\\[,;:! ]|&")
_DEGREE = regex.compile(r" ?\^ ?(?:\\circ|\{\\circ\}) ?|\\degree ?")
_ARGUMENT = r"\{((?:[^{}]|\{[^{}]*+\})*+)\}"
_FRACTION = regex.compile(rf"\\[dt]?frac(?|{_ARGUMENT} ?{_ARGUMENT}|(\d)(\d))")
_STYLE = regex.compile(r"\\(?:text\w*|math\w+|boxed|operatorname|vec|hat|bar|overline)(?=\{)")
_COMMAND = regex.compile(r"\\([A-Za-z]+)")
_MAX_DEPTH = 4


def plain_text(formula: str) -> str:
    """The formula on one line. A command that has no sign, such as alpha, is its name."""
    text = _DEGREE.sub("°", _LAYOUT.sub(" ", _STYLE.sub("", formula.replace("{,}", ","))))
    for _ in range(_MAX_DEPTH):
        text = _FRACTION.sub(_fraction, text)
    text = regex.sub(r"\\sqrt\[(\d+)\]\{([^{}]*)\}", r"\2^1⁄\1", text).replace("\\sqrt", " √")
    text = _COMMAND.sub(lambda found: f" {_SIGNS.get(found[1], found[1])} ", text)
    text = regex.sub(r"[{}\\]", "", text.replace("\\\\", ", ").replace("_", " "))
    text = regex.sub(r"(?<=[\d)!]|\b\d*\p{L}) ?- ?(?=[\w(√])", " − ", text)
    return " ".join(regex.sub(r"(?<=\b\p{L}|\)) ?/", " ÷ ", text).split())


def _fraction(found: regex.Match[str]) -> str:
    top, bottom = found[1].strip(), found[2].strip()
    is_small = regex.fullmatch(r"\d\d?", top) and regex.fullmatch(r"\d{1,3}", bottom)
    return f" {top}⁄{bottom}" if is_small and int(top) < int(bottom) else f" {top} ÷ {bottom}"
