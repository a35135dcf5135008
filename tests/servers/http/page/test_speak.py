import asyncio

from playwright.async_api import expect

from tests.servers.http.page.conftest import button, shared_loop
from tests.support.server import until

pytestmark = shared_loop


async def test_speech_that_began_before_the_voices_came_goes_on(serve, gate, page):
    listed = asyncio.Event()

    async def hold(route):
        await listed.wait()
        await route.continue_()

    await page.route("**/v1/audio/voices", hold)
    await page.goto((await serve()).url)
    await button(page, "Speak").click()
    await until(gate.reached.is_set)
    listed.set()
    await expect(page.locator("#speak-voice")).to_contain_text("alba")
    gate.open()
    await expect(button(page, "Download")).to_be_enabled()


async def test_spaces_and_the_way_back_to_auto(server, page):
    await page.goto(server.url)
    await expect(page.locator("#speak-voice")).to_contain_text("alba")
    text = page.get_by_label("What should the house say?")
    await text.fill("   ")
    await button(page, "Speak").click()
    await expect(page.get_by_role("alert")).to_have_text("Type something to say first.")

    await page.get_by_role("slider").fill("1.5")
    await expect(page.locator("#speak-speed-value")).to_have_text("150%")
    await button(page, "Back to the voice's own speed").click()
    await expect(page.locator("#speak-speed-value")).to_have_text("Auto")
