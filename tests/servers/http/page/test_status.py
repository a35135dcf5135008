import re
import threading
from dataclasses import replace

from playwright.async_api import expect

from tests.servers.http.page.conftest import PHONE, button, look_again, shared_loop, show
from tests.support.broker import Broker
from tests.support.server import PATIENCE
from tests.support.tone import ToneModel
from tests.support.tools import free_port
from wyoming_pockettts import errors
from wyoming_pockettts.errors import ModelError, SettingsError

pytestmark = shared_loop

TERMS = "https://huggingface.co/kyutai/pocket-tts"


def refuse(_):
    raise ModelError(
        "The model cannot be had.", f"Accept the terms at {TERMS}.", setting="hf_token"
    )


async def test_a_setting_is_named_by_its_section_or_as_the_server_says(server, page, monkeypatch):
    monkeypatch.setattr(errors, "_locate", lambda name: f"It is the option {name}.")
    problems = server.app.speech.problems
    problems.report("listener", SettingsError("It is deaf.", "Check it.", setting="listener"))
    problems.report("broker", SettingsError("See --this, or not.", setting="mqtt"))
    await page.goto(f"{server.url}/#status")
    await expect(page.locator("#problems li")).to_have_text(
        [
            "See --this, or not. It is the option mqtt.",
            "It is deaf. Check it. See “Listening” under Settings.",
        ]
    )


async def test_a_broker_that_ends_is_a_problem_until_it_is_back(serve, page, tmp_path):
    async with Broker(tmp_path) as broker:
        server = await serve(mqtt=broker.url)
        await page.goto(f"{server.url}/#status")
        await expect(page.locator("#problems")).to_have_attribute("data-empty", "There are none.")
        await broker.kill()
        await expect(page.locator("#problems li")).to_contain_text("broker")
        await expect(page.locator("#banner-line")).to_have_text("It speaks, but has 1 problem.")
        await broker.start()
        await expect(page.locator("#banner")).to_be_hidden()


async def test_there_is_no_all_clear_while_nothing_speaks_or_the_server_is_gone(serve, page):
    broken = await serve(
        [ToneModel(before_load=refuse)], http=f"127.0.0.1:{free_port()}", standby=False
    )
    await page.set_viewport_size(PHONE)
    await page.goto(f"{broken.url}/#status")
    await expect(page.locator("#state")).to_have_text("cannot speak")
    await expect(page.locator("#problems")).to_contain_text("The setting is --hf-token.")
    assert (await page.locator("#banner").bounding_box())["height"] < 70
    await page.locator("#banner-line").click()
    await expect(page.locator("#banner a")).to_have_attribute("href", TERMS)

    await page.locator("#models .note").select_text()
    await look_again(page)
    assert "cannot be had" in await page.evaluate("getSelection().toString()")

    await page.evaluate("document.documentElement.style.fontSize = '200%'")
    badge = await page.locator("#state").bounding_box()
    assert badge["x"] + badge["width"] <= PHONE["width"]

    address = broken.app.live.current.http
    await broken.stack.aclose()
    working = await serve(http=address)
    await expect(page.locator("#models .badge").last).to_have_text("ready")
    await working.stack.aclose()
    await look_again(page)
    await expect(page.locator("#state, #models .badge")).to_have_text(["offline", "offline"])
    await expect(page.locator("#problems")).to_have_attribute(
        "data-empty", re.compile("not answered")
    )


async def test_the_standby_a_slow_machine_and_a_hung_server_are_named(serve, page, monkeypatch):
    standby = ToneModel("standby", kind="piper", voices=("lessac",))
    standby.attribution = replace(standby.attribution, name="Piper")
    monkeypatch.setattr("wyoming_pockettts.models.pool.standby_model", lambda *_: standby)
    server = await serve([ToneModel(before_load=refuse)])
    await page.add_init_script(
        "const real = AbortSignal.timeout.bind(AbortSignal);"
        "AbortSignal.timeout = (time) => real(window.patience ?? time)"
    )
    await page.goto(server.url)
    await expect(page.locator("#state")).to_have_text("standby")
    assert (await page.locator("#banner").bounding_box())["height"] < 50
    await expect(page.locator("#voices-standby")).to_contain_text("speaks in place of")
    await expect(page.locator(".voice").first).not_to_have_class(re.compile("replaced"))
    await expect(page.locator("#voice-list")).not_to_contain_text("stands in")

    slow = await server.ask("GET", "/health") | {"state": "ready", "standby": False, "cause": None}
    slow["pace"] |= {"speed": 0.5, "slow": True, "gaps": 3}
    await page.route("**/health", lambda route: route.fulfill(json=slow))
    await show(page, "Status")
    await expect(page.locator("#state")).to_have_text("slow")
    await expect(page.locator("#pace dd")).to_have_text([re.compile(r"0\.5"), "3", "0"])

    await page.route("**/health", lambda _: None)
    await page.evaluate("window.patience = 10")
    await look_again(page)
    await expect(page.locator("#state")).to_have_text("offline")


async def test_the_key_is_asked_for_in_plain_words_and_can_be_forgotten(serve, page):
    arrived, address = threading.Event(), f"127.0.0.1:{free_port()}"

    def download(progress):
        progress.report("downloading", 30_000_000, 120_000_000)
        arrived.wait(PATIENCE)

    server = await serve([ToneModel(before_load=download)], api_key="horse", http=address)
    await page.goto(server.url)
    field = page.get_by_label("API key", exact=True)
    await field.press("Escape")
    await expect(page.locator("#state")).to_have_text("locked")
    for key, answer in (("a horse", "no spaces"), ("donkey", "not the key"), ("horse", None)):
        await field.fill(key)
        await button(page, "Unlock").click()
        if answer:
            await expect(page.get_by_role("alert")).to_contain_text(answer)
    await expect(page.locator("#banner")).to_contain_text("30 of 120 MB")
    arrived.set()
    await page.reload()
    await button(page, "Preview marius").click()
    await expect(page.locator("#spoken-by")).to_contain_text("tone")

    await show(page, "Status")
    await button(page, "Forget key").click()
    await expect(field).to_be_visible()
    assert await page.evaluate("localStorage.length") == 0
    await server.stack.aclose()
    await serve(http=address)
    await look_again(page)
    await expect(field).to_be_hidden()
    await expect(page.locator("#models")).to_contain_text("tone")
