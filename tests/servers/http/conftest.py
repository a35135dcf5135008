import asyncio
import threading
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import aiohttp
import pytest

from tests.support.server import PATIENCE, running
from wyoming_pockettts.app import App

JOBS = "/v1/qts/audio/jobs"


@dataclass
class Server:
    app: App
    client: aiohttp.ClientSession
    stack: AsyncExitStack  # Closing it stops the server.
    clients: AsyncExitStack

    @property
    def url(self):
        return f"http://127.0.0.1:{self.app.http_port}"

    async def ask(self, method, path, status=200, **options):
        """The JSON or the bytes of an answer, which must have that status."""
        async with self.client.request(method, self.url + path, **options) as response:
            content = await response.read()
            assert response.status == status, content[:500]
            return await response.json() if "json" in response.content_type else content

    async def speak(self, text="Good morning.", /, status=200, **fields):
        body = {"input": text, "response_format": "pcm", **fields}
        return await self.ask("POST", "/v1/audio/speech", status, json=body)

    async def submit(self, text="Good morning.", **fields):
        return (await self.ask("POST", JOBS, json={"text": text, **fields}))["progress_url"]

    async def poll(self, path, condition):
        async with asyncio.timeout(PATIENCE):
            while not condition(answer := await self.ask("GET", path)):  # noqa: ASYNC110
                await asyncio.sleep(0.005)
        return answer

    async def outcome(self, job):
        return await self.poll(job, lambda state: state["status"] in {"done", "failed"})

    async def connect(self, sent=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.app.http_port)
        self.clients.callback(writer.close)
        writer.write(sent)
        return reader, writer


class Gate:
    """As a model's `before_frame`, holds it after some frames until it is opened."""

    def __init__(self, frames=6):
        self.frames = frames
        self.reached, self._open = threading.Event(), threading.Event()
        self.error = None

    def __call__(self, *_):
        self.frames -= 1
        if self.frames < 0:
            self.reached.set()
            self._open.wait(PATIENCE)
            if self.error:
                raise self.error

    def open(self, error=None):
        self.error = error
        self._open.set()


def post(path, body, headers="", version="1.1"):
    """The bytes of a request."""
    head = f"POST {path} HTTP/{version}\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    return f"{head}{headers}\r\n{body}".encode()


def form(**parts):
    body = aiohttp.FormData(default_to_multipart=True)
    for name, value in parts.items():
        body.add_field(name, value, filename="sample" if isinstance(value, bytes) else None)
    return body


@asynccontextmanager
async def servers(make_settings, tone):
    """Yields a function that starts a server. All stop when the block ends."""
    async with AsyncExitStack() as outer:

        async def start(models=None, **changes):
            client = await outer.enter_async_context(aiohttp.ClientSession())
            stack = await outer.enter_async_context(AsyncExitStack())
            # So that the same words are made again, and give the same bytes.
            settings = make_settings(**{"cache": False, "seed": 1} | changes)
            app = await stack.enter_async_context(running(settings, models or [tone]))
            return Server(app, client, stack, outer)

        yield start


@pytest.fixture
async def serve(make_settings, tone):
    async with servers(make_settings, tone) as start:
        yield start


@pytest.fixture
async def server(serve):
    return await serve()


@pytest.fixture
def gate(serve, tone):
    """After `serve`, so that it opens before the server stops."""
    tone.before_frame = held = Gate()
    yield held
    held.open()
