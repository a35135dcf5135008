"""A rule, and the place in the text where its pattern matched."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from .evidence import Meaning

if TYPE_CHECKING:
    from .language import Language

# A rule sees this many characters to each side, so that time stays linear in the text's length.
_WINDOW = 80
_BESIDE = 2.0  # What a cue directly beside a match weighs. One n words away weighs 1/n.
_PAST_HEDGE = frozenset({Meaning.DURATION, Meaning.SECONDS, Meaning.SCORE})
_WORD = re.compile(r"[^\W\d_²³]+")
_NEXT_WORDS = re.compile(r"[ -]([^\W\d_²³]{1,40})(?: ([^\W\d_²³]{1,40}))?")
_CLAUSE_START = re.compile(r"[\d,;!?]")
_NAME_BEFORE = re.compile(r"[\w,] [^\W\d_]{2,40} $")
_END = re.compile(r"""[ "'”’»)\]]{0,8}(?:\n|$)""")


@dataclass(slots=True)
class MatchContext:
    """A match with its surroundings. A rule that reads more or less than it matched sets `end`."""

    language: "Language"
    match: re.Match[str]
    end: int
    follows_number: bool
    """Whether a number, time or date was read just before."""
    _nearby: dict[Meaning, float] | None = field(default=None, repr=False)

    def __getitem__(self, group: int | str) -> str:
        return self.match[group] or ""

    @property
    def left(self) -> str:
        start = self.match.start()
        return self.match.string[max(0, start - _WINDOW) : start]

    @property
    def right(self) -> str:
        return self.match.string[self.end : self.end + _WINDOW]

    @property
    def previous(self) -> str:
        """The word before, in lower case, unless punctuation or a number stands between."""
        return self.before(1)[0] if self.left.rstrip(" '’")[-1:].isalpha() else ""

    @property
    def following(self) -> str:
        """The word after, as it is written, unless punctuation or a number stands between."""
        return self.next_words[0]

    @property
    def next_words(self) -> tuple[str, str]:
        found = _NEXT_WORDS.match(self.right)
        return (found[1], found[2] or "") if found else ("", "")

    @property
    def ends_text(self) -> bool:
        return bool(_END.match(self.match.string, self.end))

    def before(self, count: int) -> list[str]:
        """Up to `count` earlier words in lower case, the nearest first."""
        return _WORD.findall(self.left.lower())[: -count - 1 : -1]

    def after(self, count: int) -> list[str]:
        return _WORD.findall(self.right.lower())[:count]

    def beside(self, meaning: Meaning) -> bool:
        """Whether the word directly before or after is a cue for `meaning` there."""
        meanings = self.language.evidence.meanings
        return (
            meaning in meanings("before", self.previous)
            or meaning in meanings("after", self.following.lower())
            or (meaning in _PAST_HEDGE and meaning in meanings("before", self.before_hedge))
        )

    @property
    def before_hedge(self) -> str:
        """The word before, or the one before that if it is a word such as "about"."""
        nearest, earlier = [*self.before(2), "", ""][:2]
        is_hedge = Meaning.HEDGE in self.language.evidence.meanings("before", nearest)
        return earlier if is_hedge else self.previous

    def near(self, meaning: Meaning) -> float:
        """The weight of the nearest cue for `meaning` that may stand anywhere, or 0."""
        if self._nearby is None:
            self._nearby = {}
            for side in (self.before(_WINDOW), self.after(_WINDOW)):
                for distance, word in enumerate(side, 1):
                    for found in self.language.evidence.meanings("near", word):
                        self._nearby[found] = max(self._nearby.get(found, 0), 1 / distance)
        return self._nearby.get(meaning, 0)

    def led_by(self, meaning: Meaning, reach: int) -> bool:
        """Whether such a cue is among the last `reach` words, with no number or comma since."""
        earlier = _WORD.findall(_CLAUSE_START.split(self.left.lower())[-1])[-reach:]
        return any(meaning in self.language.evidence.meanings("near", word) for word in earlier)

    def is_asked_for(self, reach: int) -> bool:
        """Whether a verb that takes an amount is among the last `reach` words."""
        return self.led_by(Meaning.COUNT, reach) or self.led_by(Meaning.OBJECT, reach)

    def evidence(self, meaning: Meaning) -> float:
        """How strongly the sentence speaks for `meaning`: 0 if not at all."""
        return _BESIDE * self.beside(meaning) + self.near(meaning)

    def likeliest(self, *meanings: Meaning) -> Meaning | None:
        """The meaning with the most evidence, unless none has any or two have the same."""
        weights = [self.evidence(meaning) for meaning in meanings]
        best = max(weights)
        return meanings[weights.index(best)] if best and weights.count(best) == 1 else None

    @property
    def follows_name(self) -> bool:
        """Whether the word before has a capital, and not for starting the sentence."""
        return bool(_NAME_BEFORE.search(self.left)) and self.left.split()[-1][0].isupper()

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Extends the match over `pattern`, if that comes next."""
        found = pattern.match(self.match.string, self.end)
        if found:
            self.end = found.end()
        return found

    def full_stop(self) -> str:
        """The dot that the match ends with, if it also ends the sentence."""
        if self.match.string[self.end - 1] != ".":
            return ""
        word = self.following
        starts_sentence = word.istitle() and word.lower() in self.language.function_words
        return "." if starts_sentence or self.ends_text else ""


@dataclass(frozen=True, slots=True)
class Rule:
    """`read` gives the words for a match of `pattern`, or None to let later rules try.

    `starts` has a letter for each kind of token that the pattern can begin with: d for digits,
    w for a word, s for a symbol. `{{name}}` stands for one of the language's `patterns`.
    A pattern that may fail must look at a bounded stretch of text.
    """

    starts: Literal["d", "w", "s", "ds", "dw", "ws", "dws"]
    pattern: str
    read: Callable[..., str | None]
