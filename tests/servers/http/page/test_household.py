"""The web page in a real Chromium."""

import asyncio
import re
import shlex
import wave

from playwright.async_api import expect

from tests.servers.http.conftest import form
from tests.servers.http.page.conftest import PREFIX, button, prefix_proxy, shared_loop
from tests.support.server import until
from tests.support.tone import ToneModel
from tests.support.voice_files import recording
from wyoming_pockettts.errors import VoiceError

pytestmark = shared_loop

MARKUP = "<img src=x onerror=alert(1)>"


async def speak_and_download(page, server):
    await page.get_by_label("What should the house say?").fill("It is 21 °C.")
    await expect(page.locator("#spoken")).to_contain_text("twenty-one degrees")
    await button(page, "Speak").click()
    await expect(page.locator("#first-audio")).to_have_text(re.compile(r"\d+ m?s"))
    async with page.expect_download() as download:
        await button(page, "Download").click()
    with wave.open(str(await (await download.value).path())) as file:
        assert file.readframes(file.getnframes()) == await server.speak("It is 21 °C.")


async def stop_midway(page, server):
    await page.get_by_label("What should the house say?").fill("On and on it goes. " * 1000)
    await button(page, "Speak").click()
    await expect(page.locator("#length")).to_have_text(re.compile(r"\d\d\.\d s"))
    await button(page, "Stop").click()
    await expect(button(page, "Stop")).to_be_disabled()
    await server.poll("/metrics", lambda text: b"cancellations_total 1" in text)


async def clone_from_the_microphone(page, tone):
    await button(page, "Clone a voice").click()
    await button(page, "Record").click()
    dialog = page.get_by_role("dialog")
    await dialog.get_by_label("Name", exact=True).fill(MARKUP)
    await button(page, "Add voice").click()  # Without consent, it is not sent.
    await expect(page.locator("#record-time")).to_have_text(re.compile("[3-9] s"))
    await button(page, "Stop recording").click()
    await dialog.get_by_label("my own voice").check()
    await button(page, "Add voice").click()
    await expect(page.locator(".voice:has(:checked) strong")).to_have_text(MARKUP)
    await expect(page.locator("main img")).to_have_count(0)
    await button(page, f"Preview {MARKUP}").click()
    await until(lambda: tone.utterances[-1].source.sample)


async def edit_the_lexicon(page, tone):
    await page.get_by_role("link", name="Lexicon").click()
    await page.get_by_label("Your pronunciations").fill("Siobhan = shiv awn\nnot a rule")
    await page.get_by_label("Try a sentence").fill("Siobhan is here.")
    await button(page, "Save and hear").click()
    await expect(page.locator("#try-spoken")).to_have_text("shiv awn is here.")
    await expect(page.get_by_role("alert")).to_contain_text("Line 2")
    await until(lambda: tone.utterances[-1].text == "shiv awn is here.")


async def announce(page):
    await page.get_by_role("link", name="Announce").click()
    await page.get_by_label("Tell the house").fill("Dinner.")
    await page.get_by_role("checkbox", name="den").check()
    await button(page, "Announce").click()
    await expect(page.locator("#messages .badge")).to_have_text(["done"])


async def test_a_household_uses_the_whole_page_under_a_prefix(serve, page, tone, tmp_path):
    players = {name: f"cat > {shlex.quote(str(tmp_path / name))}" for name in ("den", "attic")}
    server = await serve(
        target={name: f"command:sh -c {shlex.quote(line)}" for name, line in players.items()}
    )
    url = await server.stack.enter_async_context(prefix_proxy(server.url))
    asked = []
    page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
    await page.goto(f"{url}/")
    await speak_and_download(page, server)
    await stop_midway(page, server)
    await clone_from_the_microphone(page, tone)
    await edit_the_lexicon(page, tone)
    await announce(page)
    assert (tmp_path / "den").stat().st_size > 0
    assert not (tmp_path / "attic").exists()
    await page.get_by_role("link", name="Status").click()
    await expect(page.locator("#wyoming-port")).to_have_text(str(server.app.wyoming.port))
    await expect(page.locator("#latency rect")).to_have_count(len(server.app.speech.metrics.recent))
    assert all(address.startswith(url.removesuffix(PREFIX)) for address in asked)


async def test_playback_recovers_from_an_underrun(serve, gate, page):
    await page.goto((await serve()).url)
    await page.get_by_label("What should the house say?").fill("The washing is done, at long last.")
    await button(page, "Speak").click()
    position = (
        "import('./static/player.js').then(({player}) => player.clip.seconds - player.position)"
    )
    await expect(page.locator("#length")).to_have_text(re.compile(r"\d"))
    await until(gate.reached.is_set)
    while await page.evaluate(position) > 0:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    await expect(button(page, "Stop")).to_be_enabled()
    gate.open()
    await expect(page.locator("#underruns")).to_have_text(re.compile("[1-9]"))
    await expect(button(page, "Stop")).to_be_disabled()
    assert await page.evaluate(position) < 0.02


async def test_voices_by_keyboard_on_a_phone_in_the_dark(serve, page, tone):
    server = await serve([tone, ToneModel("ton", ("de",), voices=("juergen",))])
    await server.ask("POST", "/v1/audio/voices", data=form(name="w" * 100, base="alba"))
    await page.set_viewport_size({"width": 320, "height": 640})
    await page.goto(server.url)
    paper = "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"
    assert min(await page.evaluate(paper)) > 200
    await page.emulate_media(color_scheme="dark")
    assert max(await page.evaluate(paper)) < 50
    await expect(page.locator("#voice-list legend")).to_have_text(["English", "German"])
    await page.locator("#speak-voice").press("Enter")
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(button(page, "Preview alba")).to_have_attribute("aria-pressed", "true")
    await page.keyboard.press("Shift+Tab")
    await page.keyboard.press("ArrowDown")
    assert await button(page, "Stop").is_disabled(), "changing the voice stops the preview"

    await button(page, "Settings of marius").press("Enter")
    await page.get_by_role("dialog").get_by_label("Speed").fill("80")
    await page.get_by_label("Use this voice when none is named").check()
    await page.keyboard.press("Enter")
    await expect(page.locator("#speak-voice")).to_contain_text("my marius")
    default = await server.app.speech.voices.find()
    assert (default.source.preset, default.details.speed) == ("marius", 0.8)
    await button(page, "Settings of my marius").click()
    await button(page, "Delete").click()
    await expect(page.locator("#speak-voice")).to_contain_text("alba")

    await page.get_by_text("w" * 100).first.click()
    for view in ("Speak", "Lexicon", "Announce", "Status", "Settings"):
        await page.get_by_role("link", name=view, exact=True).click()
        await expect(page.get_by_role("region", name=view, exact=True)).to_be_visible()
        assert await page.evaluate("document.documentElement.scrollWidth") <= 320, view


async def test_an_upload_is_cloned_on_the_chosen_qwen_model(serve, page, tone):
    base, custom = ToneModel("base", kind="qwen"), ToneModel("custom", kind="qwen")
    custom.refusal = lambda speaker: speaker.sample and VoiceError("It cannot clone.")
    await page.goto((await serve([tone, custom, base])).url)
    await expect(page.locator(".voice:has(:checked) .hint")).to_have_text("Pocket TTS · tone")
    await button(page, "Clone a voice").click()
    dialog = page.get_by_role("dialog")
    file = {"name": "oma.wav", "mimeType": "audio/wav", "buffer": recording()}
    await dialog.get_by_label("upload a recording").set_input_files(file)
    await dialog.get_by_label("Name", exact=True).fill("Oma")
    await expect(dialog.get_by_label("What the recording says")).to_be_hidden()
    models = dialog.get_by_label("Model")
    await expect(models.locator("option")).to_have_text(["Automatic", "Qwen3-TTS · base"])
    await models.select_option("base")
    await dialog.get_by_label("What the recording says").fill("Hum.")
    await dialog.get_by_label("my own voice").check()
    await button(page, "Add voice").click()
    await button(page, "Preview Oma").click()
    await until(lambda: base.utterances)
    assert base.utterances[0].source.transcript == "Hum."
