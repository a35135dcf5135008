"""What SSML tags and short tags mean."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

import regex

from wyoming_pockettts.errors import LimitError
from wyoming_pockettts.settings.speech import MAX_SPEED, MAX_VOLUME, MIN_SPEED
from wyoming_pockettts.system.languages import is_language, language_tag
from wyoming_pockettts.text.segments import Chime, Pause, Style

DEFAULT_PAUSE_SECONDS = 0.5

_STRENGTHS = MappingProxyType(
    {"none": 0.0, "x-weak": 0.1, "weak": 0.25, "medium": 0.5, "strong": 0.75, "x-strong": 1.25}
)
_RATES = MappingProxyType(
    {"x-slow": 0.6, "slow": 0.8, "medium": 1.0, "default": 1.0, "fast": 1.25, "x-fast": 1.6}
)
_VOLUMES = MappingProxyType(
    {"silent": 0.0, "x-soft": 0.25, "soft": 0.5, "medium": 1.0, "default": 1.0}
    | {"loud": 1.5, "x-loud": 2.0}
)
_NUMBER = r"([0-9]{1,12}(?:[.,][0-9]{0,20})?|[.,][0-9]{1,20})"
_DURATION = regex.compile(rf"{_NUMBER} ?(?:(ms)|(min)|s|secs?|seconds?)?", regex.IGNORECASE)
_FACTOR = regex.compile(rf"([+-]?){_NUMBER} ?(%|db|x|)")
_NAME = regex.compile(r"\w[\w.:/@+-]*")
_ATTRIBUTE = regex.compile(r"""([\w:.-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"'<>]+))""")


@dataclass(frozen=True)
class Tag:
    """An SSML or HTML tag, with its names in lower case."""

    name: str
    attributes: Mapping[str, str]
    closing: bool
    empty: bool

    @classmethod
    def parse(cls, name: str, source: str) -> "Tag":
        empty = source.endswith("/>")
        attributes = {
            key.lower(): html.unescape(double or single or bare).strip()
            for key, double, single, bare in _ATTRIBUTE.findall(source[: -2 if empty else -1])
        }
        return cls(name.lower(), attributes, source.startswith("</"), empty)


class Controls:
    """The style that tags have set so far. A value that cannot be read changes nothing."""

    def __init__(self, max_pause: float, max_nesting: int) -> None:
        self.style = Style()
        self._max_pause = max_pause
        self._max_nesting = max_nesting
        self._open: list[tuple[str, Style]] = []  # Each with the style to go back to.

    @property
    def in_ssml(self) -> bool:
        return any(name == "speak" for name, _ in self._open)

    def enter_or_leave(self, tag: Tag) -> None:
        """Follow an element that may set a style. Closing one closes all that are inside it."""
        if tag.closing:
            for depth in reversed(range(len(self._open))):
                if self._open[depth][0] == tag.name:
                    self.style = self._open[depth][1]
                    del self._open[depth:]
                    break
            return
        # HTML lets paragraphs stay open, so plain ones do not count as nesting.
        if tag.empty or (tag.name in {"p", "s"} and _language_of(tag) is None):
            return
        if len(self._open) >= self._max_nesting:
            raise LimitError(
                f"The markup is nested more than {self._max_nesting} levels deep.",
                "Close the tags, or raise the limit.",
                setting="max_nesting",
                field="text",
            )
        self._open.append((tag.name, self.style))
        self.style = self._styled(tag)

    def pause_of(self, tag: Tag) -> Pause:
        """The pause of a `break` element."""
        seconds = _seconds(tag.attributes.get("time", ""))
        if seconds is None:
            strength = tag.attributes.get("strength", "").lower()
            return self._preset_pause(_STRENGTHS.get(strength, DEFAULT_PAUSE_SECONDS))
        return self._pause(seconds)

    def short_tag(self, name: str, value: str) -> Pause | Chime | Style | None:
        """What `[name value]` asks for, or None if it is ordinary text."""
        result: Pause | Chime | Style | None = None
        if name == "pause" and not value:
            result = self._preset_pause(DEFAULT_PAUSE_SECONDS)
        elif name == "pause" and (seconds := _seconds(value)) is not None:
            result = self._pause(seconds)
        elif name == "chime" and (not value or _NAME.fullmatch(value)):
            result = Chime(value or None)
        elif name == "voice" and _NAME.fullmatch(value):
            result = replace(self.style, voice=None if value.lower() == "default" else value)
        elif name == "language" and value.lower() == "default":
            result = replace(self.style, language=None)
        elif name == "language" and is_language(tag := language_tag(value)):
            result = replace(self.style, language=tag)
        elif name == "speed" and (speed := _factor(value, _RATES)) is not None:
            result = replace(self.style, speed=min(max(speed, MIN_SPEED), MAX_SPEED))
        elif name == "volume" and (volume := _volume(value)) is not None:
            result = replace(self.style, volume=min(volume, MAX_VOLUME))
        return result

    def _styled(self, tag: Tag) -> Style:
        style = replace(self.style, language=_language_of(tag) or self.style.language)
        if tag.name == "voice":
            return replace(style, voice=tag.attributes.get("name") or style.voice)
        if tag.name != "prosody":
            return style
        if (speed := _factor(tag.attributes.get("rate", ""), _RATES)) is not None:
            style = replace(style, speed=min(max(style.speed * speed, MIN_SPEED), MAX_SPEED))
        if (volume := _volume(tag.attributes.get("volume", ""))) is not None:
            style = replace(style, volume=min(style.volume * volume, MAX_VOLUME))
        return style

    def _preset_pause(self, seconds: float) -> Pause:
        return Pause(min(seconds, self._max_pause))

    def _pause(self, seconds: float) -> Pause:
        if seconds > self._max_pause:
            raise LimitError(
                f"A pause of {seconds:g} s is over the limit of {self._max_pause:g} s.",
                "Shorten it, or raise the limit.",
                setting="max_pause",
                field="text",
            )
        return Pause(seconds)


def _language_of(tag: Tag) -> str | None:
    codes = (tag.attributes.get(key, "") for key in ("xml:lang", "lang", "language"))
    return next(filter(is_language, codes), None)


def _seconds(value: str) -> float | None:
    if not (found := _DURATION.fullmatch(value)):
        return None
    number = float(found[1].replace(",", "."))
    return number / 1000 if found[2] else number * 60 if found[3] else number


def _factor(value: str, names: Mapping[str, float]) -> float | None:
    """Read slow, 0.8, 80%, -20% or -6dB."""
    value = value.lower()
    if not (found := _FACTOR.fullmatch(value)):
        return names.get(value)
    sign, digits, unit = found.groups()
    number = float(sign + digits.replace(",", "."))
    if unit == "db":
        return float(10 ** (min(number, 100) / 20))
    if unit == "%":
        number /= 100
    return max(1 + number, 0) if sign else number


def _volume(value: str) -> float | None:
    # SSML 1.0 gives volume from 0 to 100. Read as a factor, "50" would be as loud as can be.
    on_old_scale = value.isascii() and value.isdigit() and int(value) > MAX_VOLUME
    return _factor(f"{value}%" if on_old_scale else value, _VOLUMES)
