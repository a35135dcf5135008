"""The speakers of the Settings screen, in a house with Home Assistant."""

import pytest_asyncio
from playwright.async_api import expect

from tests.announce.home_assistant.mock import ANNOUNCE, PLAY, TOKEN, VOLUME, MockHomeAssistant
from tests.announce.support import around_now
from tests.servers.http.page.conftest import button, shared_loop, show
from tests.support.satellite import SoundService

pytestmark = shared_loop

LEFT, RIGHT = "media_player.left", "media_player.right"


@pytest_asyncio.fixture(loop_scope="session")
async def home():
    async with MockHomeAssistant() as mock:
        mock.add_area("den", "Den")
        for name in LEFT, RIGHT:
            mock.add(name, PLAY | ANNOUNCE | VOLUME, ai="den", attributes={"volume_level": 0.2})
        yield mock


@pytest_asyncio.fixture(loop_scope="session")
async def server(home, serve):
    return await serve(ha_url=home.url, ha_token=TOKEN)


async def save(page):
    await button(page.get_by_role("dialog"), "Save").click()
    await expect(page.get_by_role("dialog")).to_have_count(0)


async def heard_on(server, **fields):
    message = {"text": "Hi.", **fields}
    answer = await server.ask("POST", "/v1/announcements?wait=true", json=message)
    assert {outcome["status"] for outcome in answer["outcomes"]} == {"done"}
    return {outcome["target"] for outcome in answer["outcomes"]}


async def test_a_rooms_speaker_and_the_alarm_volume_apply_at_once(home, server, page):
    await page.goto(f"{server.url}/#settings")
    for chosen in LEFT, RIGHT:
        await page.reload()
        await button(page, "Settings of Den").click()
        await page.get_by_label("Speaker to use").select_option(chosen)
        await server.ask("PATCH", "/v1/settings", json={"speaker_volume": {"den": 0.4}})
        await save(page)
    assert await heard_on(server, targets=["den"]) == {RIGHT}
    assert home.called("volume_set", "volume_level")[0] == 0.4, "as another tab has set it"

    await page.get_by_text("Alarm volume").click()
    await page.get_by_label("Volume of urgent messages").fill("55")
    await page.get_by_text("Add a Wyoming satellite").click()
    async with page.expect_response(lambda response: response.request.method == "PATCH"):
        await page.get_by_label("Look for satellites").check()
    assert server.app.live.current.find_targets
    await button(page, "Save volume").click()
    await expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    await heard_on(server, targets=[LEFT], priority="urgent")
    assert 0.55 in home.called("volume_set", "volume_level")

    await show(page, "Announce")
    await page.get_by_label("Tell the house").fill("Anyone?")
    await page.get_by_role("checkbox", name="Den").check()
    await page.locator("#announce-form summary").click()
    await page.get_by_label("Only in rooms that are occupied").check()
    await button(page, "Announce").click()
    await expect(page.locator("#announce-outcome")).to_contain_text("No sensor shows anyone")


async def test_groups_follow_their_members(server, page):
    await page.goto(f"{server.url}/#settings")
    await expect(button(page, "Settings of Den")).to_be_visible()
    targets = {"Shed": "tcp://127.0.0.1:1", "Up": "group:Shed,media_player.away"}
    await server.ask("PATCH", "/v1/settings", json={"target": targets | {"House": "group:Up"}})
    await button(page, "Members of Up").click()
    await page.get_by_label("Name of the group").fill("Upstairs")
    await button(page, "Save group").click()
    await expect(button(page, "Test Upstairs")).to_be_visible()
    await button(page, "Settings of Shed").click()
    await button(page, "Remove").click()
    await expect(button(page, "Test Shed")).to_have_count(0)
    await button(page, "Settings of Upstairs").click()
    await button(page, "Remove").click()
    await expect(page.get_by_role("dialog")).to_contain_text("only member of House")
    left = {"Upstairs": "group:media_player.away", "House": "group:Upstairs"}
    assert server.app.live.current.target == left


async def test_an_added_satellite_does_not_silence_the_rest_of_the_house(home, server, serve):
    async with SoundService() as shed:
        await server.ask("PATCH", "/v1/settings", json={"target": {"Shed": shed.address}})
        await server.stack.aclose()
        again = await serve(ha_url=home.url, ha_token=TOKEN)
        await again.poll("/v1/announcements/targets", lambda answer: len(answer["targets"]) > 1)
        assert await heard_on(again) == {"Shed", LEFT, RIGHT}


async def test_every_player_is_listed_with_its_reason_and_can_be_switched(home, serve, page):
    home.add("media_player.tv", PLAY, device_class="tv", ai="den")
    home.add("media_player.echo", PLAY, pl="alexa_devices", ai="den")
    server = await serve(ha_url=home.url, ha_token=TOKEN)
    await page.goto(f"{server.url}/#settings")
    await page.get_by_text("Which players are used: 2 of 4").click()
    await expect(page.get_by_text("It has a screen")).to_be_visible()
    await expect(page.get_by_label("Use media_player.echo")).to_be_disabled()
    await page.get_by_label("Use media_player.tv").click()
    await expect(page.get_by_text("are used: 3 of 4")).to_be_visible()
    await page.get_by_label(f"Use {LEFT}").click()
    await expect(page.get_by_text("You have chosen not to use it")).to_be_visible()
    assert await heard_on(server, targets=["den"]) == {RIGHT, "media_player.tv"}
    await button(page, f"Reset {LEFT}").click()
    await expect(page.get_by_label(f"Use {LEFT}")).to_be_checked()
    assert server.app.live.current.use_speaker == {"media_player.tv": True}


async def test_no_group_is_lost_to_another_tab_or_to_a_forgotten_edit(server, page):
    async def other_tab(**targets):
        await server.ask("PATCH", "/v1/settings", json={"target": targets})

    async def save_group(name, *members):
        await page.get_by_label("Name of the group").fill(name)
        for member in members:
            await page.get_by_role("group", name="Its members").get_by_label(member).check()
        await page.get_by_label("Name of the group").press("Enter")

    await other_tab(Night=f"group:{LEFT}")
    await page.goto(f"{server.url}/#settings")
    await button(page, "Members of Night").click()
    await other_tab(Night=f"group:{LEFT},den")
    await save_group("Night", RIGHT)
    await expect(page.get_by_text("Make a group")).to_be_focused()
    assert server.app.live.current.target == {"Night": f"group:{LEFT},den,{RIGHT}"}

    await button(page, "Members of Night").click()
    await other_tab(Night=None, Late="group:den")
    await save_group("Night")
    await expect(page.get_by_text("removed or renamed the group Night")).to_be_visible()
    await button(page, "Members of Late").click()
    await expect(page.get_by_text("Change the group Late")).to_be_visible()
    await show(page, "Announce")
    await show(page, "Settings")
    await page.get_by_text("Make a group").click()
    for name in "ALL", "Everywhere":
        await save_group(name, LEFT)
        await expect(page.get_by_text(f"{name} already means every speaker")).to_be_visible()
    with_that_name = {"target": {"All": "group:den"}}
    refusal = await server.ask("PATCH", "/v1/settings", 400, json=with_that_name)
    assert refusal["error"]["cause"] == "All already means every speaker."
    await save_group("Day")
    await expect(button(page, "Test Day")).to_be_visible()
    assert server.app.live.current.target == {"Late": "group:den", "Day": f"group:{LEFT}"}


async def test_a_speaker_can_be_tested_while_quiet_hours_hold_messages(home, server, page):
    quiet = {"quiet_hours": around_now(), "quiet_mode": "hold"}
    await server.ask("PATCH", "/v1/settings", json=quiet)
    await page.goto(f"{server.url}/#settings")
    await button(page, f"Test {LEFT}").click()
    await expect(page.get_by_text("It played a chime.")).to_be_visible()
    assert [entity for entity, _ in home.played] == [LEFT]
