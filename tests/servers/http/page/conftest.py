"""A real Chromium, and what its tests share."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp
import pytest
import pytest_asyncio
from aiohttp import web
from playwright.async_api import async_playwright, expect

from tests.servers.http.conftest import servers
from tests.support.server import PATIENCE
from tests.support.tools import require_program
from tests.support.voice_files import recording

PREFIX = "/api/hassio_ingress/token"
PHONE = {"width": 360, "height": 640}
OFFLINE_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
expect.set_options(timeout=20_000)


# Starting Chromium costs more than most tests, so they share one, and with it an event loop.
shared_loop = pytest.mark.asyncio(loop_scope="session")


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def browser(tmp_path_factory):
    microphone = tmp_path_factory.mktemp("browser") / "microphone.wav"
    microphone.write_bytes(recording(8, rate=48_000))
    fakes = (
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}",
    )
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(
            executable_path=require_program("chromium"), args=[*OFFLINE_FLAGS, *fakes]
        )
        yield launched
        await launched.close()


@pytest_asyncio.fixture(loop_scope="session")
async def serve(make_settings, tone, fast_machine):
    async with servers(make_settings, tone) as start:
        yield start


@pytest_asyncio.fixture(loop_scope="session")
async def server(serve):
    return await serve()


@pytest_asyncio.fixture(loop_scope="session")
async def page(browser, serve):
    """Fails its test on a script's error or alert. Opened after `serve`, so closed before it."""
    opened, errors = await browser.new_page(permissions=["microphone"]), []

    async def answer(dialog):
        errors.extend([dialog.message] if dialog.type == "alert" else [])
        await dialog.accept()

    def note(line):
        if line.type == "error" and not line.text.startswith("Failed to load resource"):
            errors.append(line.text)

    opened.on("console", note)
    opened.on("pageerror", lambda error: errors.append(error.message))
    opened.on("dialog", answer)
    yield opened
    await opened.close()
    assert errors == []


@asynccontextmanager
async def prefix_proxy(base_url):
    """Serves `base_url` under a prefix only, as Home Assistant's ingress does."""

    async def forward(request):
        url, body = base_url + request.raw_path.removeprefix(PREFIX), await request.read()
        async with client.request(request.method, url, headers=request.headers, data=body) as real:
            response = web.StreamResponse(status=real.status, headers=real.headers)
            response.headers.popall("Transfer-Encoding", None)
            await response.prepare(request)
            async for chunk in real.content.iter_any():
                await response.write(chunk)
        return response

    app = web.Application()
    app.router.add_route("*", PREFIX + "/{rest:.*}", forward)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    async with aiohttp.ClientSession() as client:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}{PREFIX}"
        await runner.cleanup()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def upload(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


async def show(page, view):
    await page.get_by_role("link", name=view, exact=True).click()


async def look_again(page):
    """As when the tab comes to the front: the page asks the server at once."""
    await page.evaluate("import('./static/health.js').then(({health}) => health.check())")


async def expect_in_sight(page, locator):
    """Wholly on the screen, and not behind a phone's navigation."""
    await expect(locator).to_be_in_viewport(ratio=0.99)
    above = """(node) => node.getBoundingClientRect().bottom
        <= document.querySelector("nav").getBoundingClientRect().top + 1"""
    async with asyncio.timeout(PATIENCE):
        while not await locator.evaluate(above):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
