import ast
import re
import threading
from pathlib import Path

from playwright.async_api import expect

import wyoming_pockettts
from tests.servers.http.page.conftest import PHONE, button, look_again, shared_loop, show
from tests.support.server import PATIENCE
from tests.support.tone import ToneModel
from tests.support.tools import free_port
from wyoming_pockettts.errors import ModelError

pytestmark = shared_loop

TERMS = "https://huggingface.co/kyutai/pocket-tts"
PLAIN = "all => import('./static/words.js').then(({plain}) => all.map(plain))"
TECHNICAL = re.compile(r"(?<![\w-])--[a-z]{2}|\bmax_[a-z]|\bHF_[A-Z]|\bAuthorization|`.+`")


def refuse(_):
    raise ModelError(f"The model cannot be had. Accept the terms at {TERMS}, then set HF_TOKEN.")


def sentences_of_the_package():
    for path in Path(wyoming_pockettts.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        values = (node.value for node in set(nodes) - docstrings if isinstance(node, ast.Constant))
        yield from (value for value in values if isinstance(value, str) and " " in value)


async def test_no_message_names_a_flag_or_a_header(server, page):
    await page.goto(server.url)
    technical = list(filter(TECHNICAL.search, sentences_of_the_package()))
    assert len(technical) > 50
    assert list(filter(TECHNICAL.search, await page.evaluate(PLAIN, technical))) == []
    readings = {
        "It is over 5 MiB. Send less, or raise --max-upload-mb.": "It is over 5 MiB. Send less.",
        "It is over 5 MiB (--max-upload-mb). Cut it.": "It is over 5 MiB. Cut it.",
        "None. Add one with --target.": "None. Add one with “Speakers and groups” under Settings.",
        "No. Check --ha-token.": "No. Check the “Home Assistant token” setting.",
        "No model 'x'. `wyoming-pockettts models` lists them.": "No model 'x'.",
        "A well-known dash -- stays (so does this).": "A well-known dash -- stays (so does this).",
    }
    assert await page.evaluate(PLAIN, list(readings)) == list(readings.values())


async def test_there_is_no_all_clear_while_nothing_speaks_or_the_server_is_gone(serve, page):
    broken = await serve([ToneModel(before_load=refuse)], http=f"127.0.0.1:{free_port()}")
    await page.set_viewport_size(PHONE)
    await page.goto(f"{broken.url}/#status")
    await expect(page.locator("#state")).to_have_text("cannot speak")
    await expect(page.locator("#notices")).to_have_attribute(
        "data-empty", re.compile("Nothing can")
    )
    assert (await page.locator("#banner").bounding_box())["height"] < 70
    await page.locator("#banner-line").click()
    await expect(page.locator("#banner a")).to_have_attribute("href", TERMS)
    await expect(page.locator("main")).not_to_contain_text("HF_TOKEN")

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
    await expect(page.locator("#notices")).to_have_attribute("data-empty", re.compile("reached"))


async def test_the_standby_a_slow_machine_and_a_hung_server_are_named(serve, page, monkeypatch):
    standby = ToneModel("standby", kind="piper")
    monkeypatch.setattr("wyoming_pockettts.models.pool.standby_model", lambda *_: standby)
    server = await serve([ToneModel(before_load=refuse)])
    await page.add_init_script(
        "const real = AbortSignal.timeout.bind(AbortSignal);"
        "AbortSignal.timeout = (time) => real(window.patience ?? time)"
    )
    await page.goto(server.url)
    await expect(page.locator("#state")).to_have_text("standby")
    assert (await page.locator("#banner").bounding_box())["height"] < 50

    slow = await server.ask("GET", "/health") | {"state": "ready", "standby": False, "cause": None}
    slow["pace"] |= {"speed": 0.5, "slow": True, "gaps": 3, "advice": "Choose a smaller model."}
    await page.route("**/health", lambda route: route.fulfill(json=slow))
    await show(page, "Status")
    await expect(page.locator("#state")).to_have_text("slow")
    await expect(page.locator("#pace dd")).to_have_text([re.compile(r"0\.5"), "3", "0"])
    await expect(page.locator("#pace-advice")).to_have_text("Choose a smaller model.")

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
