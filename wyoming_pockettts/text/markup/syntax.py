"""The patterns of the markup.

All but the runs are matched against text that may go on, so each includes the character that
ends it, and none has a shorter match that more text could lengthen.
"""

from types import MappingProxyType

import regex

from wyoming_pockettts.text.segments import PARAGRAPH_GAP, SENTENCE_GAP

# Runs.
_EMOJI = r"\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}\u2713\u2717\u20e3"
# Control and format characters, but for white space and the non-joiner, which Persian spells with.
_INVISIBLE = (
    r"\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u200d-\u200f\u202a-\u202e\u2060-\u206f"
    r"\ufe00-\ufe0f\ufeff\ufff9-\uffff\p{Cs}\U000e0000-\U000e01ef"
    r"\ue000-\ue1ff\ue201-\uf8ff\U000f0000-\U0010ffff"  # Private use, but for a citation's start.
)
EMOJI = regex.compile(rf"[{_EMOJI}]+")
INVISIBLE = regex.compile(rf"[{_INVISIBLE}]+")
PLAIN = regex.compile(rf"[^\n*_~`|#\\&\[<!:;$【\ue200{_EMOJI}{_INVISIBLE}]+")
INDENT = regex.compile(r"[^\S\n]+")

# At the start of a line.
RULE = regex.compile(r"[|: ]*[-=_*—─] *[-=_*—─][-=_*—─|:+ \t]*\n")
HEADING = regex.compile(r"#{1,6}[ \t]")
BULLET = regex.compile(r"(?P<mark>[-*–—])[ \t]|(?P<mark>\+)[ \t][^0-9]|(?P<mark>[•◦‣⁃●○■□·])")
CHECKBOX = regex.compile(r"(?P<mark>\[[ xX]\]) ")
QUOTE = regex.compile(r"> ?[^ 0-9=]")  # Not "> 5".
NUMBERED = regex.compile(r"(?P<number>[0-9]{1,2})(?P<mark>[.)]|\ufe0f?\u20e3)[ \t]")
NUMBERED_WORD = regex.compile(r"[0-9]+\.[ \t*]+(?P<word>\p{L}+)\P{L}")

# Markdown within a line.
EMPHASIS = regex.compile(r"(?P<marks>\*+)(?P<after>[^*])|(?P<marks>_+)(?P<after>[^_])")
KEYS = regex.compile(r"\*[0-9]{1,4}[^*0-9]")  # Dial *69.
STRIKE = regex.compile(r"(?P<mark>~~+)[^~]")
FENCE = regex.compile(r"(?P<fence>`{3,16})(?P<info>[^`\n]*)\n|(?P<fence>~{3,16})(?P<info>[\w ]*)\n")
CODE_LANGUAGE = regex.compile(r"[\w+#.-]+\s*")
EMPTY_CELL = regex.compile(r"(?P<mark>\| *[-–—] *)\|")
TICKED_CELL = regex.compile(r"\| *(?:(?P<yes>[✅✓✔☑])|[❌❎✗✘✖])\ufe0f? *\|")
TYPED_LINE_BREAK = regex.compile(r"\\n\P{Ll}")  # What YAML makes of '\n' in single quotes.
INLINE_CODE = regex.compile(r"`(?P<code>[^`\n]+)`")
HEADING_END = regex.compile(r"(?P<mark>#+) *\n")
ESCAPE = regex.compile(r"\\(?P<mark>[\\`*_{}\[\]()<>#+.!|~&$%\n-])")
ENTITY = regex.compile(r"&(?:[A-Za-z][A-Za-z0-9]{1,30}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});")
FOOTNOTE = regex.compile(r"(?P<mark>\[\^\w{1,20}\^?\])")
LINK = regex.compile(
    r"!?\[(?P<label>(?:[^\[\]\n]|\[[^\[\]\n]{0,100}\]){0,200})\]"
    r"""\([^\s()/.:#]*[/.:#](?:[^\s()]|\([^\s()]*\))*(?: "[^"\n]*")?\)"""
)
SMILEY = regex.compile(r"(?P<mark>[:;]-?[()DP])[\s.,!]")
SHORTCODE = regex.compile(r"(?P<mark>:[a-z][a-z_]{2,30}:)[\s.,!]")

# Citation marks.
_SOURCE = r"(?ai:sources?|cite|citation|ref|doc|oaicite|web|quelle|fuente|fonte|bron)"
_NUMBERS = r"[0-9]{1,2}(?:(?:, ?|[-–])[0-9]{1,2}){0,9}"
_CITED = (
    rf"\[(?:(?P<number>{_NUMBERS})|\[{_NUMBERS}\]"
    rf"|{_SOURCE}(?:[ _]?[0-9]{{1,3}}|:[^\[\]\n]{{1,80}}))\]"
    r"(?:\([^\s()]{1,500}\))?"
)
CITATION_IN_SERIES = regex.compile(rf"(?P<mark>{_CITED}, ?)\[[\[0-9]")
CITATION = regex.compile(rf"(?P<mark>{_CITED}|\[{_SOURCE}(?: needed)?\])[^(]")
MODEL_CITATION = regex.compile(
    r"(?P<mark>【(?:[^【】\n]{0,20}†[^【】\n]{0,100}|[0-9:, ]{1,12})】"
    r"|\ue200[^\ue201\n]{0,200}\ue201"
    r"|:contentReference\[[\w:]{1,20}\]\{index=[0-9]{1,4}\})"
)
STRAY_CITATION_START = regex.compile(r"(?P<mark>\ue200)")
RAISED_CITATION = regex.compile(rf"(?P<mark><sup>\[?{_NUMBERS}\]?</sup>)")

# LaTeX. A dollar sign mostly starts a price, so between two only a formula's parts may stand.
_BRACED = r"\{(?:[^{}\n]|\{[^{}\n]*+\})*+\}"
_FORMULA = (
    rf"(?:\\[A-Za-z]++|\\[,;:!%$ \\]|{_BRACED}|[A-Za-z]{{1,2}}+(?![A-Za-z])"
    r"|[0-9]++(?:[.,][0-9]++)*+|[-+*/=<>^_()\[\]|!%:×÷−°&' ]|, )"
)
MATH = regex.compile(
    rf"\$(?P<formula>(?=[^ ]){_FORMULA}++)(?<! )(?P<end>\$)[^\w$]"
    r"|\$\$(?P<formula>\s*[^\s$](?:[^$\\]|\\.)*+)(?<=[\d=\\^+][^$]*)(?P<end>\$\$)"
    rf"|\\\((?P<formula>{_FORMULA}+?)(?P<end>\\\))"
    rf"|\\\[(?P<formula>(?:{_FORMULA}|[\n.])+?)(?P<end>\\\])"
    rf"|(?P<formula>\\[dt]?frac{_BRACED}{_BRACED}|\\(?:sqrt|boxed|text){_BRACED})(?P<end>)"
    r"|(?P<formula>\\(?:times|div|cdot|approx|pi))(?P<end>)[^A-Za-z]"
)

# Tags.
SHORT_TAG = regex.compile(
    r"\[ ?(?P<name>(?ai:pause|speed|volume|voice|language|chime))"
    r"(?:(?: ?[:=]| )(?P<value>[^\[\]\n]{0,100}))?\]"
)
_ATTRIBUTES = r"""(?:\s+[\w:.-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+))*\s*"""
TAG = regex.compile(rf"</?(?P<name>[A-Za-z][A-Za-z0-9_-]*(?::[A-Za-z-]+)?){_ATTRIBUTES}/?>")
SHORT_ELEMENT = regex.compile(
    rf"<[A-Za-z-]+{_ATTRIBUTES}>(?P<text>[^<]{{0,300}})</(?ai:sub|say-as) ?>"
)
COMMENT = regex.compile(r"<!--")
COMMENT_END = regex.compile(r"-->")
ADDRESS = regex.compile(r"<(?P<text>[a-z]+://[^\s<>]+|[\w.+-]+@[\w.-]+)>")
CDATA = regex.compile(r"<!\[CDATA\[(?P<text>[^\]]*)\]\]>")
DECLARATION = regex.compile(r"(?P<mark><(?:\?xml[^<>]*|!(?ai:doctype)[^<>]*|\|\w+\|)>)")

HIDDEN_ELEMENTS = frozenset(
    {"pre", "script", "style", "desc"}
    | {"think", "thinking", "thought", "thoughts", "reasoning", "reflection", "scratchpad"}
    | {"analysis", "inner_monologue", "seed:think", "code_interpreter", "invoke"}
    | {"tool", "tools", "toolcall", "functioncall", "observation", "search_results"}
    | {
        f"{kind}_{part}"
        for kind in ("tool", "function")
        for part in (
            "call",
            "calls",
            "use",
            "code",
            "response",
            "result",
            "results",
            "output",
            "outputs",
        )
    }
)
_OWN_DETAILS = (
    r"""<details(?:[^<>]{0,99}? type=["']?|(?: [^<>]{0,99})?>\s{0,9}<summary>"""
    r"(?:<\w{1,9}>|[^\w<]){0,9})(?ai:reason|tool|code_interp|think|thought)"
)
# Other blocks that a model writes for itself: what opens one, and what closes it.
_HIDDEN_BLOCKS = (
    (_OWN_DETAILS, r"</details ?>"),
    (r"<function=", r"</function>"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|channel\|>(?:analysis|commentary)", r"<\|channel\|>final<\|message\|>"),
    (r"\[THINK\]", r"\[/THINK\]"),
    (r"\[TOOL_RESULTS?\]", r"\[(?:/|END_)TOOL_RESULTS?\]"),
    (r"<\|tool_(?:call|response)\|>", r"<\|/tool_(?:call|response)\|>"),
    (r"\[TOOL_CALLS\]", r"\}\]"),
    (r"\[TOOL_REQUEST\]", r"\[END_TOOL_REQUEST\]"),
)
# The number of the group that matched is that of the closer, counted from one.
HIDDEN_BLOCK = regex.compile("|".join(f"({opener})" for opener, _ in _HIDDEN_BLOCKS))
HIDDEN_BLOCK_CLOSERS = tuple(regex.compile(closer) for _, closer in _HIDDEN_BLOCKS)
STYLE_ELEMENTS = frozenset({"speak", "p", "s", "prosody", "voice", "lang"})
PHRASE_ELEMENTS = MappingProxyType(
    dict.fromkeys(("s", "br", "li", "tr", "div", "ul", "ol", "table", "summary"), SENTENCE_GAP)
    | dict.fromkeys(("p", "hr", "blockquote", "h1", "h2", "h3", "h4", "h5", "h6"), PARAGRAPH_GAP)
)
# Their text is read and the tags are not, even with no attribute to show that they are tags.
SILENT_ELEMENTS = (
    STYLE_ELEMENTS
    | {"audio", "emphasis", "mark", "phoneme", "say-as", "sub", "token", "w"}
    | {"a", "b", "big", "body", "center", "code", "del", "details", "em", "font", "html", "i"}
    | {"ins", "kbd", "small", "span", "strong", "sup", "tbody", "thead", "u"}
    | {"answer", "output", "response"}
)


def fence_closer(fence: str) -> regex.Pattern[str]:
    """What ends the code block that `fence` opened."""
    return regex.compile(fence)


def element_closer(name: str) -> regex.Pattern[str]:
    """What ends one of the hidden elements."""
    return regex.compile(rf"</(?ai:{name}) ?>")
