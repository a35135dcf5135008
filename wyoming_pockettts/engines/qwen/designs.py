"""Anchors, which hold a designed voice still.

A description fits many voices, and the model picks another for every sentence. So it speaks one
anchor sentence per description and language, once, and every later sentence continues from that.
"""

import hashlib
import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType

import numpy as np

from wyoming_pockettts.engines.qwen.prompt import Context
from wyoming_pockettts.errors import SettingsError, VoiceError
from wyoming_pockettts.system.files import remove_abandoned
from wyoming_pockettts.system.stored import Fields, NewerError, StoredFile

_LOGGER = logging.getLogger(__name__)

FORMAT_VERSION = 1
MAX_ANCHORS = 1000  # Of about 10 kB each. The one that was unused for longest goes first.
MAX_ANCHOR_FRAMES = 250
ANCHOR_SENTENCES = MappingProxyType(
    {
        "en": "This is how my voice sounds when I read a few ordinary words aloud.",
        "de": "So klingt meine Stimme, wenn ich ein paar einfache Worte vorlese.",
        "es": "Así suena mi voz cuando leo en voz alta unas palabras sencillas.",
        "zh": "当我朗读几句普通的话时，我的声音就是这样的。",
        "ja": "普通の文章を読み上げるとき、私の声はこのように聞こえます。",
        "fr": "Voici le son de ma voix quand je lis quelques mots tout simples.",
        "ko": "평범한 문장을 소리 내어 읽을 때 제 목소리는 이렇게 들립니다.",
        "ru": "Так звучит мой голос, когда я читаю вслух несколько простых слов.",
        "it": "Ecco come suona la mia voce quando leggo qualche parola semplice.",
        "pt": "É assim que a minha voz soa quando leio algumas palavras simples.",
    }
)


class Anchor:
    """The file of one description in one language, which may not exist yet."""

    def __init__(self, folder: Path, description: str, language: str) -> None:
        self._identity: Fields = {"description": description, "language": language}
        digest = hashlib.sha256(json.dumps([description, language]).encode()).hexdigest()
        self._file = StoredFile(folder / f"{digest[:32]}.json", FORMAT_VERSION)
        self.sentence = ANCHOR_SENTENCES[language]
        # With this seed, the same machine makes a lost anchor again.
        self.seed = int(digest[:8], 16)

    def read(self) -> Context | None:
        """None if it is missing or damaged. Raises VoiceError for a newer format."""
        try:
            context = self._file.read(_context_of)
        except NewerError as error:
            raise VoiceError(error.cause, error.cure) from error
        except SettingsError as error:
            _LOGGER.warning("%s Its voice is designed again.", error.cause)
            return None
        with suppress(OSError):
            os.utime(self._file.path)
        return context

    def write(self, context: Context) -> None:
        """A full or read-only disk is only logged: the voice can still speak."""
        folder = self._file.path.parent
        try:
            self._file.write(
                self._identity | {"text": context.text, "codes": context.codes.tolist()}
            )
            remove_abandoned(folder)
            anchors = sorted(folder.glob("*.json"), key=lambda p: p.stat().st_mtime_ns)
            for path in anchors[:-MAX_ANCHORS]:
                path.unlink(missing_ok=True)
        except (OSError, SettingsError) as error:
            _LOGGER.warning("Cannot keep a designed voice in %s: %s", folder, error)


def _context_of(fields: Fields) -> Context:
    try:
        return Context(text=fields["text"], codes=np.array(fields["codes"], np.int32))
    except OverflowError as error:
        raise ValueError from error
