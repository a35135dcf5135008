"""An announcer on the humming engine, with a record of its events."""

from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta

from tests.support.server import until
from tests.support.tone import ToneModel
from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.servers.clips import serving_clips
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService

LONG = "This goes on " + "and on " * 60 + "for many seconds."


def around_now():
    """Quiet hours that began an hour ago, and end in an hour."""
    now = datetime.now(UTC).astimezone()
    return f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}"


class Home:
    def __init__(self, service, announcer, tone):
        self.service, self.announcer, self.tone = service, announcer, tone
        self.submit, self.stop = announcer.submit, announcer.stop
        self.events = []
        announcer.subscribe(self.events.append, replay=True)

    async def pcm(self, text, **fields):
        """What a direct request gives."""
        return (await self.service.synthesize(Request(text=text, **fields))).pcm

    def statuses(self, key, target=None):
        return [e.status for e in self.events if e.id == key and target in {None, e.target}]

    async def reaches(self, key, status, target=None):
        await until(lambda: status in self.statuses(key, target))

    async def finals(self, key, count):
        """The final event of each target, by its name."""
        await until(lambda: sum(e.final and e.id == key for e in self.events) >= count)
        return {e.target: e for e in self.events if e.final and e.id == key}

    async def final(self, key):
        (event,) = (await self.finals(key, 1)).values()
        return event

    async def outcome(self, payload, target=None):
        return await self.final(await self.submit(payload, target=target))

    async def rooms(self, *names, **fields):
        """The speakers that a message to these names is queued for."""
        key = await self.submit({"text": "Hi", "targets": list(names), **fields})
        await self.stop()
        return sorted(e.target for e in self.events if e.id == key and e.status == "queued")

    def target(self, name):
        return next(info for info in self.announcer.targets() if info.name == name)


@asynccontextmanager
async def open_home(settings, tone=None):
    tone = tone or ToneModel()
    async with AsyncExitStack() as stack:
        service = await stack.enter_async_context(SpeechService(settings, [tone]))
        announcer = await stack.enter_async_context(Announcer(settings, service))
        home = Home(service, announcer, tone)
        if announcer.home:
            home.clip_port = await stack.enter_async_context(
                serving_clips(settings, announcer.clips)
            )
        yield home
