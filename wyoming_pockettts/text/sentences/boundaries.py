"""Whether the space between two words is the end of a sentence."""

from enum import IntEnum
from functools import lru_cache

import regex

from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.text.lookahead import Undecided
from wyoming_pockettts.text.normalize import abbreviations
from wyoming_pockettts.text.sentences import cues

WIDE_STOPS = "。！？｡"
WIDE_COMMAS = "，、；："
CLOSERS = "\"'”’“‘»«›‹)]}」』）】》"
_OPENERS = "\"'“‘„‚«»‹›([{¿¡「『（【《"
_STOPS = (*"!?‼⁇⁈⁉؟۔।॥։።", *WIDE_STOPS)
_COMMAS = (*",;:—–،؛", *WIDE_COMMAS)
_SIGNS = "-–−+±~≈<>#€$£R"

_SIGNED = regex.compile(r"(?:[-–−+±~≈<>#€$£]|R\$)+(?:[0-9]|$)")
_LETTERS = regex.compile(r"[\p{L}\p{M}]*")
_INITIAL = regex.compile(r"\p{L}\.")
_DOTTED = regex.compile(r"(?:\p{L}{1,2}\.-?)+\p{L}\.")  # U.S., Ph.D., J.-P.
_ORDINAL = regex.compile(r"(?:[0-9]{1,3}\.[-–/]?){1,2}")  # 3., 24.12., 3.-5.
_ROMAN_ORDINAL = regex.compile(r"[IVX]{2,6}\.")
_FACTORIAL = regex.compile(r"[0-9]{1,3}!")
_ITEM_NUMBER = regex.compile(r"[0-9]{1,2}\.")
_NO_VOWEL = regex.compile(r"[B-DF-HJ-NP-TV-XZb-df-hj-np-tv-xz][b-df-hj-np-tv-xz]{1,4}\.")
_GERMAN_COMPOUND = regex.compile(r"\p{Lu}.*(?:str|nr|pl|temp)\.")  # Hauptstr.
_DEGREE = regex.compile(r"\p{Ll}{2,4}\.")  # Dr. med.
_DRIVE = regex.compile(r"(?r)[0-9] (?:\p{Lu}\p{L}+ ){1,3}Dr\.$")
_ELIDED = regex.compile(r"^\p{L}{1,4}['’](?=\p{L}{2})")  # l'avv.
_CLITIC = regex.compile(r"['’‘][stnk]")  # 's Avonds
_RUN_ON = regex.compile(r"(?r)(?:^|\s)\p{L}{2,20}[.!?]$")
_LOWER_CASE_NAME = regex.compile(r"\p{Ll}+(?:\p{Lu}|[._]\p{L}{2,}_|_)")  # iPhone, sensor.a_b


class Space(IntEnum):
    """What stood between two words. The widest counts."""

    NONE = 0
    BLANK = 1
    EMOJI = 2
    LINE = 3
    PARAGRAPH = 4


class NextWord:
    """The word after a space, which may still be arriving. Raises Undecided where that matters."""

    def __init__(self, text: str, *, complete: bool) -> None:
        self._text = text.lstrip(_OPENERS)
        self._written = text
        self._complete = complete

    @property
    def first(self) -> str:
        return self._text[:1] or self.whole

    @property
    def whole(self) -> str:
        if not self._complete:
            raise Undecided
        return self._text

    @property
    def is_number(self) -> bool:
        return self.first.isdigit() or (self.first in _SIGNS and bool(_SIGNED.match(self.whole)))

    @property
    def takes_no_capital(self) -> bool:
        return bool(_LOWER_CASE_NAME.match(self.whole) or _CLITIC.fullmatch(self._written))

    @property
    def letters(self) -> str:
        """The letters that it starts with, in lower case."""
        found = _LETTERS.match(self.whole)
        return found[0].lower() if found else ""


def ends_in_stop(text: str) -> bool:
    """Whether `text` ends in a mark that can end a sentence."""
    return text.rstrip(CLOSERS).endswith((".", "…", *_STOPS))


def ends_in_comma(text: str) -> bool:
    """Whether `text` ends in a mark that can end a clause."""
    return text.rstrip(CLOSERS).endswith(_COMMAS)


def lacks_space(text: str, following: str) -> bool:
    """Whether a sentence may end between the two, though no space does.

    Chinese and Japanese write none, and a model's replies may be joined as in "I will look.It is".
    """
    if text.rstrip(CLOSERS).endswith((*WIDE_STOPS, *WIDE_COMMAS)):
        return True
    return following[0].isupper() and _RUN_ON.match(text) is not None


class Boundaries:
    """One language's rules. In doubt a sentence goes on: a wrong cut is heard, a missed one not."""

    def __init__(self, language: str) -> None:
        base = base_language(language)
        known = abbreviations(language)
        self._german = base == "de"
        self._titles = frozenset(title.replace(" ", "") for title in known.titles)
        self._others = frozenset(other.replace(" ", "") for other in known.others)
        self._before_number = known.before_number
        self._parts = frozenset(  # EE. UU.
            form[: form.index(".") + 1] for form in self._others if form.count(".") > 1
        )
        self._starters = cues.STARTERS.get(base, frozenset())
        self._links = cues.LINKS.get(base, frozenset())

    def ends_sentence(self, text: str, space: Space, following: NextWord, *, listing: bool) -> bool:
        """Whether `text`, the sentence so far, is over. In a `listing`, lines need no capital."""
        if text.rstrip(CLOSERS).endswith(tuple(WIDE_STOPS)):
            return True
        if space is Space.NONE:
            return self._starts_sentence(following) and following.whole.rstrip(",")[-1].isalpha()
        if ends_in_stop(text):
            return self._ends_at_stop(text, space, following)
        return self._ends_without_stop(text, space, following, listing=listing)

    def _ends_without_stop(
        self, text: str, space: Space, following: NextWord, *, listing: bool
    ) -> bool:
        if space < Space.EMOJI or text.endswith(",") or self.leads_on(text):
            return False
        if space is Space.LINE and following.is_number:
            return listing
        if following.first.islower():
            return space >= Space.LINE and (listing or text.endswith(":"))
        return space >= Space.LINE or self._starts_sentence(following)

    def looks_finished(self, text: str, space: Space) -> bool:
        """Whether `text` can be taken as a whole sentence without seeing what follows."""
        if not ends_in_stop(text):
            return space >= Space.LINE and text.endswith(":")
        if not text.endswith("."):
            return True
        before, word = _last_words(text)
        if self._is_title(before, word):
            return False
        if space >= Space.LINE or text.endswith(".."):
            return True
        if word[-2:-1].isdigit():
            return (
                space > Space.NONE and not self._is_item_number(before, word) and not self._german
            )
        # With no space yet, the dot may be part of an address.
        address = space is Space.NONE and (word.lower() == "www." or "/" in word or "@" in word)
        return not address and not self._may_abbreviate(before, word)

    def leads_on(self, text: str) -> bool:
        """Whether `text` ends in a word that belongs with the next."""
        before, word = _last_words(text)
        is_link = word in self._links or (not before and word.lower() in self._links)
        return is_link or self._is_title(before, word)

    def _ends_at_stop(self, text: str, space: Space, following: NextWord) -> bool:
        bare = text.rstrip(CLOSERS)
        before, word = _last_words(bare)
        if bare == text and self._is_title(before, word) and not _DRIVE.match(text):
            return False
        if space is Space.PARAGRAPH:
            return True
        if _FACTORIAL.fullmatch(word) and following.first in {"=", "×", "÷", "+", "−", "/"}:
            return False
        plain = bare.endswith((*_STOPS, "…", "..")) or not (
            self._may_abbreviate(before, word) or _ORDINAL.fullmatch(word)
        )
        if following.first.islower():
            # Only where no capital is to be expected: the writer uses none, or the name has none.
            return (plain and bare == text and not bare.endswith(("…", ".."))) and (
                text[0].islower() or space is Space.LINE or following.takes_no_capital
            )
        settle = self._ends_at_number if _ORDINAL.fullmatch(word) else self._ends_at_abbreviation
        return plain or settle(before, word, space, following)

    def _ends_at_number(self, before: str, word: str, space: Space, following: NextWord) -> bool:
        if space < Space.LINE and self._is_item_number(before, word):
            return False
        if not self._german or self._starts_sentence(following):
            return True
        if not following.first.isalpha() and _ORDINAL.fullmatch(following.whole.rstrip(",")):
            return False  # 3. 5. 2026
        return not (
            before.lower() in cues.BEFORE_GERMAN_ORDINAL
            or _ORDINAL.fullmatch(before.rstrip(","))
            or following.letters in cues.AFTER_GERMAN_ORDINAL
            or following.first in {"-", "–"}
        )

    def _ends_at_abbreviation(
        self, before: str, word: str, space: Space, following: NextWord
    ) -> bool:
        if not following.first.isalpha():
            return space is Space.LINE and not (
                following.is_number and self._leads_to_number(before, word)
            )
        if _INITIAL.match(following.whole):
            return False
        if space is Space.LINE or self._starts_sentence(following):
            return True
        if self._german or _DOTTED.fullmatch(word):
            return False  # 20 Min. Pause; U.S. Army
        if len(word) == 2:
            # After a number it is a unit and no initial, unless it is the north of 12 N. Elm St.
            return before[-1:].isdigit() and word not in {"N.", "E.", "S."}
        return word.islower() or word.lower() in cues.BEFORE_NUMBER

    def _leads_to_number(self, before: str, word: str) -> bool:
        """As "room no." does, but neither "20 min." nor the answer "No." by itself."""
        return word.lower() in self._before_number and before[-1:].isalpha()

    def _starts_sentence(self, following: NextWord) -> bool:
        return following.first.isupper() and following.letters in self._starters

    def _is_title(self, before: str, word: str) -> bool:
        if before[-1:].isdigit() and word in {"ms.", "m.", "mm.", "mg."}:
            return False  # A unit that is spelt like a title.
        if self._german and before == "Dr." and _DEGREE.fullmatch(word):
            return True
        return (
            _ELIDED.sub("", word).lower() in self._titles or (before + word).lower() in self._titles
        )

    def _may_abbreviate(self, before: str, word: str) -> bool:
        lower = word.lower()
        return bool(
            lower in self._others
            or lower in self._parts
            or lower in cues.BEFORE_NUMBER
            or (before + word).lower() in self._others
            or _INITIAL.fullmatch(word)
            or _DOTTED.fullmatch(word)
            or (_NO_VOWEL.fullmatch(word) and not before[-1:].isdigit())
            or (
                self._german
                and (_GERMAN_COMPOUND.fullmatch(word) or _ROMAN_ORDINAL.fullmatch(word))
            )
        )

    @staticmethod
    def _is_item_number(before: str, word: str) -> bool:
        return not before and _ITEM_NUMBER.fullmatch(word) is not None


@lru_cache(maxsize=32)
def boundaries_of(language: str) -> Boundaries:
    """The rules for a language such as "pt-BR". They hold no state, so all texts share them."""
    return Boundaries(base_language(language))


def _last_words(text: str) -> tuple[str, str]:
    before, word = ["", "", *text.rsplit(maxsplit=2)][-2:]
    return before.lstrip(_OPENERS), word.lstrip(_OPENERS)
