"""The second tab, the second tap and the second visit. All of it on a phone."""

import asyncio
import re
import unicodedata
import wave
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from playwright.async_api import expect

from tests.announce.home_assistant.mock import TOKEN, MockHomeAssistant
from tests.servers.http.conftest import form
from tests.servers.http.page.conftest import PHONE, button, look_again, shared_loop, show, upload
from tests.support.tone import ToneModel
from tests.support.tools import free_port
from tests.support.voice_files import recording
from wyoming_pockettts.errors import ModelError

pytestmark = shared_loop

STUCK = {"target": {"den": "command:sleep 600"}, "target_timeout": 600}


@pytest_asyncio.fixture(loop_scope="session", autouse=True)
async def phone(page):
    await page.set_viewport_size(PHONE)


@pytest_asyncio.fixture(loop_scope="session")
async def home():
    async with MockHomeAssistant() as mock:
        mock.config["time_zone"] = "Asia/Tokyo"
        yield mock


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


async def rows_of(server):
    return (await server.ask("GET", "/v1/announcements"))["announcements"]


async def test_quiet_hours_keep_another_tabs_change_and_their_times_when_off(server, page):
    await server.ask("PATCH", "/v1/settings", json={"quiet_hours": "22:00-07:00"})
    await page.goto(f"{server.url}/#settings")
    quiet = card(page, "Quiet hours")

    async def save():
        await button(quiet, "Save").click()
        await expect(quiet.get_by_role("status")).to_have_text("Saved")

    await expect(quiet).to_contain_text(re.compile(r"the server's clock \(.+\).* quiet now"))
    await quiet.get_by_label("Soft volume").fill("20")
    await server.ask("PATCH", "/v1/settings", json={"quiet_hours": "21:00-06:00"})
    await save()
    assert server.app.live.stored == {"quiet_hours": "21:00-06:00", "quiet_volume": 0.2}

    await quiet.get_by_label("From").fill("20:00")
    await server.ask("PATCH", "/v1/settings", json={"quiet_hours": "23:00-05:00"})
    await button(quiet, "Save").click()
    await expect(quiet.get_by_role("alert")).to_contain_text("saved the quiet hours: 23:00-05:00")
    await expect(quiet.get_by_role("textbox", name="Until")).to_have_value("05:00")
    await save()
    assert server.app.live.current.quiet_hours == "20:00-05:00"

    await quiet.get_by_label("quiet at night").uncheck()
    await save()
    await page.reload()
    await expect(quiet.get_by_label("From")).to_have_value("20:00")
    await expect(quiet.get_by_label("quiet at night")).not_to_be_checked()
    assert server.app.live.current.quiet_hours is None


async def test_a_second_new_group_of_one_name_is_refused_and_the_zone_is_the_homes(
    home, serve, page
):
    server = await serve(
        ha_url=home.url, ha_token=TOKEN, target=dict.fromkeys(("den", "hall"), "command:cat")
    )

    async def other_tab_first(route):
        if route.request.method == "PATCH":
            await server.ask("PATCH", "/v1/settings", json={"target": {"Night": "group:hall"}})
        await route.continue_()

    await page.route("**/v1/settings", other_tab_first)
    await page.goto(f"{server.url}/#settings")
    await expect(card(page, "Quiet hours")).to_contain_text("Home Assistant's clock (Asia/Tokyo)")
    await page.get_by_text("Make a group").click()
    await page.get_by_label("Name of the group").fill("Night")
    await page.get_by_role("group", name="Its members").get_by_label("den").check()
    await button(page, "Save group").click()
    await expect(page.get_by_role("alert")).to_contain_text("saved the group Night: hall")
    assert server.app.live.stored == {"target": {"Night": "group:hall"}}

    quiet = card(page, "Quiet hours")
    await quiet.get_by_text("Only some rooms").click()
    await quiet.get_by_label("entity is on").fill("schedule.night")
    await quiet.get_by_label("Messages then").select_option("drop")
    await quiet.get_by_role("checkbox", name="den").check()
    await server.ask("PATCH", "/v1/settings", json={"quiet_room": ["hall"]})
    await button(quiet, "Save").click()
    await expect(quiet).to_contain_text("schedule.night counts in their place")
    now = server.app.live.current
    assert (now.quiet_mode, now.quiet_room, now.quiet_hours) == ("drop", ("hall", "den"), None)


async def test_settings_show_nothing_until_loaded_and_chimes_follow_and_keep_their_names(
    server, page
):
    answered = asyncio.Event()

    async def hold(route):
        await answered.wait()
        await route.continue_()

    await page.route("**/v1/settings", hold)
    await page.goto(f"{server.url}/#settings")
    await expect(page.locator("#state")).to_have_text("ready")
    for title in ("Quiet hours", "Speakers and groups", "Languages", "Listening"):
        assert (await card(page, title).inner_text()).endswith("Loading…")
    answered.set()
    for name in ("Tür", "घंटी", "Mary’s"):
        await page.get_by_text("Upload a chime").click()
        file = upload(unicodedata.normalize("NFD", f"{name}.wav"), recording(1))
        await page.get_by_label("Sound file").set_input_files(file)
        await button(page, "Add chime").click()
        await expect(button(page, f"Hear {name.lower()}")).to_be_visible()
    await server.ask("DELETE", "/v1/chimes/tür")
    await server.ask("POST", "/v1/chimes", data=form(name="gong", audio=recording(1)))
    await expect(button(page, "Hear gong")).to_be_visible()
    await expect(button(page, "Hear tür")).to_have_count(0)


async def test_a_double_click_stops_one_message_and_a_double_tap_stops_none(serve, page):
    server = await serve(**STUCK)
    for text in ("One.", "Two.", "Three."):
        await server.ask("POST", "/v1/announcements", json={"text": text})
    await page.add_init_script("performance.now = () => 0")  # However slow this machine is.
    await page.goto(f"{server.url}/#announce")

    async def press_twice(control, between):
        """Two single clicks at one place, with the server's answer between them."""
        await control.scroll_into_view_if_needed()
        box = await control.bounding_box()
        place = box["x"] + box["width"] - 10, box["y"] + box["height"] / 2
        await page.mouse.click(*place)
        await between()
        await page.mouse.click(*place)

    await page.get_by_label("Tell the house").fill("Four.")
    # The page scrolls 900 ms after the answer, by when a real double tap is over.
    await page.evaluate(
        "() => { const real = setTimeout; setTimeout = (f, ms) => real(f, ms - 900 ? ms : 1e6) }"
    )
    waiting = expect(page.locator("#announce-outcome"))
    await press_twice(button(page, "Announce"), lambda: waiting.to_contain_text("Waiting"))
    stopped = expect(page.locator("#messages li", has_text="Three.").locator(".badge"))
    await press_twice(
        page.get_by_role("button", name="Stop “Three.”"), lambda: stopped.to_have_text("cancelled")
    )
    await look_again(page)
    rows = await rows_of(server)
    assert sorted(row["text"] for row in rows if row["open"]) == ["Four.", "One.", "Two."]


async def test_options_hold_for_one_message_and_a_lost_answer_says_it_once(home, serve, page):
    server = await serve(target={"den": "command:cat"}, ha_url=home.url, ha_token=TOKEN)
    await page.goto(f"{server.url}/#announce")
    fold, sent = page.locator("#announce-form summary"), []

    async def lose_the_first_answer(route):
        if route.request.method == "POST":
            sent.append(route.request.post_data_json)
            if len(sent) == 1:
                await route.fetch()
                return await route.abort()
        return await route.continue_()

    await page.route("**/v1/announcements", lose_the_first_answer)
    await fold.click()
    await page.get_by_label("At the end").select_option(label="Ding")
    await fold.click()
    await expect(fold).to_have_text("End chime")
    await button(page, "Announce").click()
    await expect(page.locator("#announce-message")).to_contain_text("did not answer")
    await button(page, "Announce").click()
    await expect(page.locator("#announce-outcome")).to_contain_text("Played on")
    assert [row["end_chime"] for row in await rows_of(server)] == ["ding"]

    await fold.click()
    await page.get_by_label("Only in rooms that are occupied").check()
    await fold.click()
    await expect(fold).to_have_text("Only occupied rooms")
    await page.get_by_label("Tell the house").fill("Anyone?")
    await button(page, "Announce").click()
    await expect(page.locator("#announce-form")).to_have_attribute("aria-busy", "false")
    await expect(fold).to_have_text("Volume, repeats and more")
    await page.get_by_role("checkbox", name="Urgent").check()
    async with page.expect_response(lambda response: response.request.method == "POST"):
        await button(page, "Announce").click()
    assert [sorted(each.keys() & {"occupied", "end_chime"}) for each in sent[2:]] == [
        ["occupied"],
        [],
    ]


async def test_each_row_gives_the_servers_reason_and_an_old_one_its_date(serve, page):
    now = datetime.now()  # noqa: DTZ005
    hours = f"{now - timedelta(hours=2):%H:%M}-{now + timedelta(hours=2):%H:%M}"
    targets = {"den": "command:false", "hall": "tcp://127.0.0.1:1", "loft": "command:cat"}
    server = await serve(target=targets, quiet_hours=hours, quiet_mode="hold")
    await page.goto(f"{server.url}/#announce")
    await page.get_by_label("Tell the house").fill("Later.")
    await page.get_by_role("checkbox", name="loft").check()
    await button(page, "Announce").click()
    await expect(page.locator("#messages li")).to_contain_text(re.compile("quiet", re.IGNORECASE))
    await button(page, "Stop all").click()
    await expect(page.locator("#messages .badge")).to_have_text("cancelled")

    await page.get_by_role("checkbox", name="Everywhere", exact=True).check()
    await page.get_by_role("checkbox", name="Urgent").check()
    await button(page, "Announce").click()
    await expect(page.locator("#announce-outcome")).to_contain_text(re.compile("Played on .oft"))
    await button(page, "Stop all").dispatch_event("click")
    await server.poll(
        "/v1/announcements", lambda now: not any(r["open"] for r in now["announcements"])
    )
    reasons = [row["reason"] for row in await rows_of(server) if row["reason"]]
    assert len(reasons) == 3
    await expect(page.locator("#messages .note")).to_have_text(reasons)
    for reason in reasons[:2]:
        await expect(page.locator("#announce-outcome")).to_contain_text(reason)

    await page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=3))
    await page.reload()
    await expect(page.locator("#messages .hint").first).to_contain_text(str(now.year))


async def test_a_chime_in_place_of_words_and_a_repeat_that_failed_are_not_called_played(
    serve, page, tmp_path
):
    def refuse(_):
        raise ModelError("The model cannot be had.")

    once = f"command:sh -c 'cat >/dev/null; mkdir {tmp_path}/once'"
    server = await serve(
        [ToneModel(before_load=refuse)], target={"den": "command:cat", "hall": once}, standby=False
    )
    await page.goto(f"{server.url}/#announce")
    await page.get_by_label("Tell the house").fill("Smoke!")
    await page.get_by_role("checkbox", name="den").check()
    await page.get_by_role("checkbox", name="Urgent").check()
    await button(page, "Announce").click()
    await expect(page.locator("#announce-outcome")).to_contain_text(re.compile("in part.*chime"))

    message = {"chime": "ding", "targets": "hall", "repeat": 3, "repeat_every": 0.1, "expires": 5}
    answer = await server.ask("POST", "/v1/announcements?wait=true", json=message)
    row = page.locator("#messages li", has_text="Hall")
    await expect(row).to_contain_text(answer["outcomes"][0]["reason"])
    await expect(row).to_contain_text("said 1 time")


async def test_a_restore_names_the_group_and_the_quiet_hours_before_it_changes_them(server, page):
    speakers = dict.fromkeys("ab", "tcp://127.0.0.1:1")
    saved = {"target": speakers | {"Up": "group:a"}, "quiet_hours": "22:00-07:00"}
    await server.ask("PATCH", "/v1/settings", json=saved)
    backup = upload("backup.zip", await server.ask("GET", "/v1/backup"))
    since = {"target": {"Up": "group:a,b"}, "quiet_hours": "off 22:00-07:00"}
    await server.ask("PATCH", "/v1/settings", json=since)
    await page.goto(f"{server.url}/#settings")
    async with page.expect_event("dialog") as asked:
        await page.get_by_label("Backup file").set_input_files(backup)
    assert (await asked.value).message == (
        "Restoring would replace the group Up (now a, b; then a), "
        "the quiet hours (now off; then 22:00-07:00). Go on?"
    )
    await expect(card(page, "Quiet hours").get_by_label("quiet at night")).to_be_checked()
    await button(page, "Forget all cached speech").click()
    await expect(card(page, "Cached speech")).to_contain_text("Forgot 0 sentences")


async def test_download_saves_what_playback_shows(server, page):
    await page.goto(server.url)
    await page.get_by_label("What should the house say?").fill("On and on it goes. " * 1000)
    await button(page, "Speak").click()
    await expect(page.locator("#length")).to_have_text(re.compile(r"\d"))
    await button(page, "Stop").click()

    async def download():
        async with page.expect_download() as saved:
            await button(page, "Download").click()
        with wave.open(str(await (await saved.value).path())) as file:
            return file.readframes(file.getnframes())

    assert await download()
    # Download is disabled from the request until its audio is whole.
    async with page.expect_request(lambda request: request.url.endswith("speech")) as asked:
        await button(page, "Preview marius").click()
    text = (await asked.value).post_data_json["input"]
    assert await download() == await server.speak(text, voice="marius")


async def test_an_old_failure_goes_when_the_server_is_back_and_both_tabs_lock(serve, page):
    settings = {"http": f"127.0.0.1:{free_port()}", "api_key": "horse"}
    server = await serve(**settings)
    await page.goto(server.url)
    await page.get_by_label("API key", exact=True).fill("horse")
    await button(page, "Unlock").click()
    await expect(page.locator("#speak-voice")).to_contain_text("alba")
    await server.stack.aclose()
    await button(page, "Speak").click()
    await expect(page.locator("#speak-message")).to_contain_text("did not answer")
    await expect(page.locator("#state")).to_have_text("offline")
    await serve(**settings)
    await look_again(page)
    await expect(page.locator("#speak-message")).to_be_hidden()

    async with page.expect_popup() as popup:
        await page.evaluate("open('#status')")
    await button(await popup.value, "Forget key").click()
    await expect(page.locator("#state")).to_have_text("locked")


async def test_another_site_cannot_embed_a_voice_unless_it_is_allowed(serve, page):
    embed = """src => new Promise((resolve) => Object.assign(new Audio(src), {
        onloadeddata: () => resolve("heard"), onerror: () => resolve("refused") }))"""

    async def blank(_):
        return web.Response(content_type="text/html")

    async with RawTestServer(blank) as other:
        site = str(other.make_url("")).rstrip("/")
        await page.goto(site)
        for origins, result in (([], "refused"), ([site], "heard")):
            ours = await serve(cors_origin=origins)
            assert await page.evaluate(embed, f"{ours.url}/v1/audio/voices/alba/preview") == result
    # Over plain HTTP, a browser sends no sign that it is another site that asks.
    async with ours.client.get(f"{ours.url}/v1/chimes/ding") as answer:
        assert answer.headers["Cross-Origin-Resource-Policy"] == "same-origin"


async def test_large_text_widens_no_screen_and_the_labels_keep_apart(server, page):
    await page.goto(server.url)
    await page.evaluate("document.documentElement.style.fontSize = '200%'")
    for view in ("Speak", "Lexicon", "Announce", "Status", "Settings"):
        await show(page, view)
        await expect(page.locator("section:visible .loading")).to_have_count(0)
        assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], view
    labels = await page.locator("nav span").evaluate_all(
        "all => all.map((s) => [s.getBoundingClientRect().x, s.scrollWidth, s.clientWidth])"
    )
    for (left, needed, width), (following, *_) in pairwise(labels):
        assert needed <= width
        assert left + width + 6 <= following
