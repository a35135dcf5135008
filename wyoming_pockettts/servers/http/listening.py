"""Routes for the listening check, the short replies that were checked, and the speech cache."""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from wyoming_pockettts.audio.formats import encode
from wyoming_pockettts.errors import NotFoundError
from wyoming_pockettts.listening.service import Listening, RepliesStatus
from wyoming_pockettts.listening.verification import Report, clips_folder
from wyoming_pockettts.servers.http.failures import Explained, named_in_path
from wyoming_pockettts.servers.http.routes import route
from wyoming_pockettts.settings import Settings

_NO_CLIP = "That clip is no longer kept.", "Ask for the current ones."


@dataclass
class CheckProgress:
    """How many sentences of this language have been heard."""

    language: str | None
    phrases: int


@dataclass
class ListeningState:
    """`listener` is the address in use. `error` is why the last check left no report."""

    listener: str | None
    found: str | None
    replies: RepliesStatus
    running: CheckProgress | None
    problems: list[Explained]
    error: Explained | None
    report: Report | None


@dataclass
class Forgotten:
    """How many sentences the cache held."""

    deleted: int


class ListeningRoutes:
    """Start a check, follow it, and hear what the listener heard."""

    def __init__(self, settings: Settings, listening: Listening) -> None:
        self._settings = settings
        self._listening = listening

    @route("GET /v1/listening")
    async def _state(self, _: web.Request) -> ListeningState:
        """Tell of the listener, the short replies and the latest check."""
        listening = self._listening
        # Read before the report, so that a check that has ended is never shown without its own.
        check, error = listening.verification, listening.verification_error
        return ListeningState(
            listener=listening.uri,
            found=listening.found,
            replies=listening.replies(),
            running=CheckProgress(check.language, check.done) if check else None,
            problems=[Explained(p.cause, p.cure, p.setting, p.where) for p in listening.problems],
            error=Explained.of(error) if error else None,
            report=None if error else await asyncio.to_thread(Report.read, self._settings),
        )

    @route("POST /v1/listening/check")
    async def _start(self, http: web.Request) -> ListeningState:
        """Start the listening check, unless it is running."""
        self._listening.verify()
        return await self._state(http)

    @route("DELETE /v1/listening/check")
    async def _stop(self, http: web.Request) -> ListeningState:
        """Stop the listening check."""
        await self._listening.stop_verifying()
        return await self._state(http)

    @route("GET /v1/listening/report", answer="application/json")
    async def _public_report(self, _: web.Request) -> web.Response:
        """Fetch the latest check without private text, for a bug report."""
        with named_in_path():
            if not (report := await asyncio.to_thread(Report.read, self._settings)):
                raise NotFoundError("There is no report yet.", "Run the listening check.")
        return web.json_response(report.public())

    @route(r"GET /v1/listening/clips/{clip:[0-9a-f-]+\.wav}", answer="audio/wav")
    async def _clip(self, http: web.Request) -> web.Response:
        """Fetch a clip of the latest check."""
        path = clips_folder(self._settings) / http.match_info["clip"]
        with named_in_path():
            try:
                content = await asyncio.to_thread(path.read_bytes)
            except OSError:
                raise NotFoundError(*_NO_CLIP) from None
        return web.Response(body=content, content_type="audio/wav")

    @route("GET /v1/listening/replies/{reply}", answer="audio/wav")
    async def _reply(self, http: web.Request) -> web.Response:
        """Fetch what the house hears of a misheard reply."""
        with named_in_path():
            if not (audio := await self._listening.audio_of(http.match_info["reply"])):
                raise NotFoundError(*_NO_CLIP)
        return web.Response(
            body=encode(audio.pcm, audio.sample_rate, "wav"), content_type="audio/wav"
        )

    @route("DELETE /v1/cache")
    async def _forget(self, _: web.Request) -> Forgotten:
        """Forget all cached speech, and the short replies that were noted for the listener."""
        return Forgotten(await self._listening.forget_speech())
