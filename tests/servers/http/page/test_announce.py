import re

from playwright.async_api import expect

from tests.announce.home_assistant.mock import ANNOUNCE, PLAY, TOKEN, MockHomeAssistant
from tests.servers.http.page.conftest import PHONE, button, expect_in_sight, look_again, shared_loop
from tests.support.satellite import SoundService
from tests.support.tools import free_port

pytestmark = shared_loop

STUCK = {"den": "command:sleep 600"}


async def rows_of(server):
    return (await server.ask("GET", "/v1/announcements"))["announcements"]


async def test_one_tap_or_two_announce_once_and_the_outcome_is_in_sight(serve, page):
    async with SoundService() as den:
        server = await serve(target={"den": den.address})
        await page.set_viewport_size(PHONE)
        await page.add_init_script("performance.now = () => 0")  # However slow this machine is.
        await page.goto(f"{server.url}/#announce")
        await page.get_by_label("Tell the house").fill("Go.")
        await page.get_by_role("checkbox", name="Urgent").check()
        await button(page, "Announce").click()
        await expect(page.get_by_role("checkbox", name="Urgent")).not_to_be_checked()
        await expect(page.locator("#announce-form")).to_have_attribute("aria-busy", "false")
        await button(page, "Announce").dispatch_event("click")  # The second tap, after the answer.
        await expect(page.locator("#announce-outcome")).to_have_text(re.compile("Played on .en"))
        await expect_in_sight(page, page.locator("#announce-outcome"))
        assert [row["urgent"] for row in await rows_of(server)] == [True]

        await page.get_by_label("Tell the house").fill("")
        await page.locator("[name=chime]").select_option(label="Default")
        await button(page, "Announce").click()
        await expect(page.locator("#messages .badge")).to_have_text(["done", "done"])
        assert server.app.speech.chimes.load("default", den.sounds[-1].rate) in den.heard()[-1]


async def test_every_open_message_has_a_row_that_can_be_stopped_and_outlasts_a_restart(serve, page):
    settings = {"target": STUCK, "max_announcements": 70, "target_timeout": 600}
    settings["http"] = f"127.0.0.1:{free_port()}"
    server = await serve(**settings)
    for number in range(60):  # As an automation would.
        await server.ask("POST", "/v1/announcements", json={"text": f"Number {number}."})
    await page.goto(f"{server.url}/#announce")
    stops = page.locator("#messages").get_by_role("button")
    await expect(stops).to_have_count(60)
    await page.get_by_role("button", name="Stop “Number 59.”").click()
    row = page.locator("#messages li", has_text="Number 59.")
    await expect(row.locator(".badge")).to_have_text("cancelled")
    await expect(stops).to_have_count(59)

    await server.stack.aclose()
    await look_again(page)
    await expect(stops).to_have_count(0)
    await serve(**settings)
    await look_again(page)
    await expect(page.locator("#messages li")).to_have_count(60)
    await expect(page.get_by_role("button", name="Stop “Number 58.”")).to_be_visible()
    await expect(row.locator(".badge")).to_have_text("cancelled")


async def test_speakers_arrive_by_name_and_a_refused_token_is_shown(serve, page):
    async with MockHomeAssistant() as home:
        refused = await serve(ha_url=home.url, ha_token="wrong")
        await page.goto(f"{refused.url}/#announce")
        await expect(page.locator("#home-problem")).to_contain_text("refused the token")
        await look_again(page)
        await expect(page.locator("#banner")).to_contain_text("refused the token")
        await expect(button(page, "Announce")).to_be_disabled()
        await page.get_by_role("link", name="Add one under Settings").click()
        await expect(page.get_by_text("Add a Wyoming satellite")).to_be_visible()
        await refused.stack.aclose()

        home.add("media_player.living_sonos", PLAY | ANNOUNCE)
        home.states["media_player.living_sonos"]["attributes"]["friendly_name"] = "Living room"
        server = await serve(ha_url=home.url, ha_token=TOKEN)
        await page.goto(f"{server.url}/#announce")
        await page.get_by_role("checkbox", name="Living room").check()
        await server.ask("PATCH", "/v1/settings", json={"target": {"Shed": "tcp://127.0.0.1:1"}})
        await expect(page.get_by_role("checkbox", name="Shed")).not_to_be_checked()
        await expect(page.get_by_role("checkbox", name="Living room")).to_be_checked()
        await server.stack.aclose()
