"""An announcer on the humming engine, with a record of its events."""

from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta

from tests.support.server import until
from tests.support.tone import ToneModel
from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.announce.audio import MessageAudio
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.speakers import Speakers
from wyoming_pockettts.announce.targets.base import Playback
from wyoming_pockettts.api import open_speech
from wyoming_pockettts.app import open_home_assistant
from wyoming_pockettts.checks.startup import check_settings
from wyoming_pockettts.home_assistant.states import following_states
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.servers.clips import serving_clips
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.request import Request

LONG = "This goes on " + "and on " * 60 + "for many seconds."


def around_now():
    """Quiet hours that began an hour ago, and end in an hour."""
    now = datetime.now(UTC).astimezone()
    return f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}"


class Home:
    def __init__(self, parts, announcer, tone, speakers, players):
        self.service, self.announcer, self.tone = parts.service, announcer, tone
        self.live, self.problems, self.chimes = parts.live, parts.problems, parts.chimes
        self.speakers, self.players = speakers, players

    @property
    def events(self):
        return list(self.announcer.events)

    async def submit(self, payload, **options):
        """Its id. A refusal is raised, as over HTTP."""
        announcement = await self.announcer.submit(payload, **options)
        if announcement.refusal:
            raise announcement.refusal
        return announcement.id

    async def stop(self, id=None, target=None):  # noqa: A002
        return await self.announcer.stop({"id": id, "target": target})

    async def outcomes(self, key):
        await until(lambda: not self.announcer.is_open(key))
        return next(e.outcomes for e in reversed(self.events) if e.finished and e.id == key)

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
        key = await self.submit({"text": "Hi", "targets": list(names) or None, **fields})
        await self.stop()
        return sorted(e.target for e in self.events if e.id == key and e.status == "queued")

    async def try_once(self, name, words="Hi", **fields):
        """Play on one speaker as its queue would, and raise what the target raises."""
        [speaker] = (await self.speakers.choose([name])).speakers.values()
        message = Message(text=words)
        audio = MessageAudio(message, self.service, self.chimes, self.live.current, streamed=False)
        usual = {"gain": 1, "urgent": False, "speaker_volume": None, "lead_in": 0}
        queue = {"on_start": lambda: None, "is_followed": lambda: False}
        try:
            await speaker.target.play(Playback(audio=audio, **queue, **usual | fields))
        finally:
            audio.discard()

    def target(self, name):
        return next(info for info in self.announcer.targets() if info.name == name)


@asynccontextmanager
async def open_home(settings, tone=None):
    tone = tone or ToneModel()
    async with AsyncExitStack() as stack:
        problems = Problems()
        live = LiveSettings(settings, check_settings, problems)
        parts = await stack.enter_async_context(open_speech(live, problems, [tone]))
        ha, players = await stack.enter_async_context(open_home_assistant(live, problems))
        speakers = await stack.enter_async_context(Speakers(live, problems, players))
        announcer = Announcer(live, speakers, parts.service, parts.chimes)
        home = Home(parts, await stack.enter_async_context(announcer), tone, speakers, players)
        if players:
            await stack.enter_async_context(following_states(announcer, ha, live, problems))
            home.clip_port = await stack.enter_async_context(serving_clips(settings, players.clips))
        yield home
