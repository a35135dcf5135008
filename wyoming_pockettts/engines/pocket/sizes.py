"""The sizes in which a language's model is published."""

from dataclasses import dataclass

from wyoming_pockettts.engines.pocket import published
from wyoming_pockettts.system.languages import NAMES_BY_CODE

STANDARD = "standard"


@dataclass(frozen=True)
class Size:
    """`work` is a cautious estimate of its share of the standard size's time, from its weights."""

    label: str
    model: str
    work: float
    download_bytes: int | None = None


def sizes_of(language: str) -> list[Size]:
    """The largest first. A language that Pocket TTS does not speak has none."""
    name = NAMES_BY_CODE.get(language, "")
    if name not in published.releases():
        return []
    standard = Size(STANDARD, name, 1, 219_000_000)
    if language != "en":
        return [Size("large", f"{name}_24l", 2.5), standard]
    return [
        Size("large", "english_2026-09_24l", 2.5),
        standard,
        Size("medium", "english_18m_2026-10", 0.5),
        Size("small", "english_7m_2026-10", 0.25),
        Size("tiny", "english_2m_2026-10", 0.1),
    ]


def smaller_size(model: str, language: str) -> Size | None:
    """The next size down. Other variants and users' folders are judged by their names."""
    sizes = sizes_of(language)
    marks = {"24l": "large", "_18m": "medium", "_7m": "small", "_2m": "tiny"}
    label = next((label for mark, label in marks.items() if mark in model), STANDARD)
    labels = [size.label for size in sizes]
    return next(iter(sizes[labels.index(label) + 1 :]), None) if label in labels else None
