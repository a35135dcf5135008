"""Routes for the lexicon. Its ETag lets an editor notice that someone else has changed it."""

import asyncio
import hashlib
import threading
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import ETag, web

from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.failures import HttpError
from wyoming_pockettts.servers.http.routes import json_answer, route
from wyoming_pockettts.servers.http.speech_body import Body
from wyoming_pockettts.system.files import MAX_USER_FILE_BYTES
from wyoming_pockettts.text.lexicon_file import LineError
from wyoming_pockettts.text.rules import TextRules

# A body has room for twelve bytes a character, so this admits the largest file even if escaped.
_LEXICON_CHARS = MAX_USER_FILE_BYTES // 4


class LexiconBody(Body):
    """The whole lexicon file."""

    text: str


@dataclass
class Fault:
    """Why a line is not used. Without a `line`, it is about the whole file."""

    line: int | None
    cause: str
    cure: str

    def __str__(self) -> str:
        place = f"Line {self.line}: " if self.line else ""
        return f"{place}{self.cause} {self.cure}".rstrip()


@dataclass
class LexiconFile:
    """The lexicon, and what is wrong with it. `problems` are the `faults` as sentences."""

    text: str
    faults: list[Fault]
    problems: list[str]


class LexiconRoutes:
    """Read and replace."""

    def __init__(self, rules: TextRules, bodies: Bodies) -> None:
        self._lexicon = rules.lexicon
        self._bodies = bodies
        self._writing = threading.Lock()

    @route("GET /v1/lexicon", answer=LexiconFile)
    async def _read(self, _: web.Request) -> web.Response:
        """Read the lexicon, with its ETag."""
        return await asyncio.to_thread(self._answer)

    @route("PUT /v1/lexicon", body=LexiconBody, answer=LexiconFile)
    async def _write(self, http: web.Request) -> web.Response:
        """Replace the lexicon. With If-Match, only if it has not changed: else 412."""
        body = await self._bodies.json(http, LexiconBody, _LEXICON_CHARS)
        return await asyncio.to_thread(self._replace, body.text, http.if_match)

    def _replace(self, text: str, expected: tuple[ETag, ...] | None) -> web.Response:
        with self._writing:
            # Weak tags count too: a proxy that compresses makes ours weak.
            if expected is not None and {"*", _tag(self._lexicon.read())}.isdisjoint(
                tag.value for tag in expected
            ):
                words = "The lexicon has changed since it was read.", "Read it again first."
                raise HttpError(HTTPStatus.PRECONDITION_FAILED, "changed_meanwhile", *words)
            self._lexicon.write(text)
            return self._answer()

    def _answer(self) -> web.Response:
        faults = [
            Fault(error.line, error.reason, error.cure)
            if isinstance(error, LineError)
            else Fault(None, error.cause, error.cure)
            for error in self._lexicon.problems()
        ]
        lexicon = LexiconFile(self._lexicon.read(), faults, list(map(str, faults)))
        return json_answer(lexicon, headers={"ETag": f'"{_tag(lexicon.text)}"'})


def _tag(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
