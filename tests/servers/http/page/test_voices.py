import re
import threading

from playwright.async_api import expect

from tests.servers.http.conftest import form
from tests.servers.http.page.conftest import (
    PHONE,
    button,
    expect_in_sight,
    shared_loop,
    show,
    upload,
)
from tests.support.server import PATIENCE, until
from tests.support.tone import ToneModel
from tests.support.voice_files import recording
from wyoming_pockettts.errors import VoiceError

pytestmark = shared_loop


def cannot_clone(source):
    return source.sample and VoiceError("Cloning needs a token.")


async def voices_of(server):
    listing = await server.ask("GET", "/v1/audio/voices")
    return listing["default"], {each["id"]: each for each in listing["voices"] if each["stored"]}


async def save_as(page, voice, name):
    await button(page, f"Settings of {voice}").click()
    await page.get_by_label("Save as a new voice").fill(name)
    await button(page, "Save").click()
    await expect(page.locator(".voice:has(:checked) strong")).to_have_text(name)


async def choose_sample(page, content):
    await page.get_by_label("upload a recording").set_input_files(upload("a.wav", content))
    await page.get_by_label("my own voice").check()


async def test_the_editor_does_what_was_asked_and_no_more(server, page):
    await server.ask("POST", "/v1/audio/voices", data=form(name="Oma", audio_sample=recording()))
    await page.goto(server.url)
    await page.get_by_label("Search voices").fill("alba")
    await save_as(page, "alba", "Butler")  # A name alone, during a search, from the default.
    await save_as(page, "Oma", "Slow Oma")
    default, stored = await voices_of(server)
    assert (default, stored.keys()) == ("alba", {"Butler", "Oma", "Slow Oma"})

    await button(page, "Settings of Butler").click()
    volume = page.get_by_role("dialog").get_by_label("Volume")
    await volume.fill("5000")
    assert await volume.evaluate("field => field.validationMessage") == "Choose from 0 to 400%."
    await volume.fill("0")
    await expect(page.locator("#voice-warning")).to_contain_text("cannot be heard")
    await volume.fill("50")
    await button(page, "Save").click()
    await expect(page.get_by_role("alert")).to_contain_text("Clear TTS cache")
    assert (await voices_of(server))[1]["Butler"]["details"]["volume"] == 0.5

    await button(page, "Settings of Butler").press("Enter")
    await button(page, "Delete").press("Enter")
    await expect(button(page, "Settings of Butler")).to_have_count(0)
    await expect(page.locator("#voice-list :focus")).to_have_count(1)

    await server.ask("DELETE", "/v1/audio/voices/Slow Oma")  # In another tab.
    await page.evaluate("document.querySelector('[aria-label=\"Preview Slow Oma\"]')?.click()")
    await expect(button(page, "Preview Slow Oma")).to_have_count(0)
    await expect(page.locator("#spoken")).to_contain_text("Good morning")


async def test_a_recording_is_replaced_and_a_cancelled_clone_is_not_stored(server, page, tone):
    old = form(name="Oma", audio_sample=recording(), description="Warm")
    await server.ask("POST", "/v1/audio/voices", data=old)
    folder = server.app.live.current.voices_folder
    await page.goto(server.url)
    await button(page, "Settings of Oma").click()
    await page.get_by_label("Description").fill("Warmer")
    await page.get_by_role("dialog").get_by_label("Speed").fill("90")
    await button(page, "Replace the recording").click()
    await choose_sample(page, b"not audio")
    await button(page, "Replace").click()
    await expect(page.locator("#clone-message")).to_be_visible()
    await choose_sample(page, recording(5))
    await expect(page.locator("#clone-message")).to_be_hidden()
    await button(page, "Replace").click()
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert (folder / "Oma.wav").read_bytes() == recording(5)
    details = (await voices_of(server))[1]["Oma"]["details"]
    assert (details["description"], details["speed"]) == ("Warmer", 0.9)

    cloning, finish = threading.Event(), threading.Event()
    tone.prepare = lambda _: (cloning.set(), finish.wait(PATIENCE))
    await button(page, "Clone a voice").click()
    await choose_sample(page, recording(6))
    await page.get_by_role("dialog").get_by_label("Name").fill("Opa")
    await button(page, "Add voice").click()
    await until(cloning.is_set)
    async with page.expect_event("requestfailed"):
        await button(page, "Cancel").click()
    await server.ask("GET", "/health")
    finish.set()
    await until(lambda: not list(folder.glob(".*.partial")))
    assert (await voices_of(server))[1].keys() == {"Oma"}


async def test_a_file_wins_over_a_running_take_and_leaving_ends_one(server, page):
    await page.set_viewport_size(PHONE)
    await page.goto(f"{server.url}/#status")
    await show(page, "Speak")
    name = page.get_by_role("dialog").get_by_label("Name")
    await button(page, "Clone a voice").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Wyoming has no login")
    await button(page, "Record").click()
    await expect(button(page, "Stop recording")).to_be_visible()
    await choose_sample(page, recording(5))
    await name.fill("marius")
    await button(page, "Add voice").click()
    await expect(page.locator("#clone-message")).to_contain_text("marius")
    await name.fill("Zoë")
    await button(page, "Add voice").click()
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert (server.app.live.current.voices_folder / "Zoë.wav").read_bytes() == recording(5)
    await page.get_by_label("Search voices").fill("zoe")
    await expect(page.locator(".voice strong")).to_have_text(["Zoë"])

    await button(page, "Clone a voice").click()
    await button(page, "Record").click()
    await expect(button(page, "Stop recording")).to_be_visible()
    await page.go_back()
    await expect(page.locator("#record-button")).to_have_attribute("aria-pressed", "false")


async def test_what_became_of_a_voice_is_said(serve, page, tone):
    server = await serve()
    for name in ("Oma", "Opa", "Tante"):
        await server.ask(
            "POST", "/v1/audio/voices", data=form(name=name, audio_sample=recording(), speed="0.8")
        )
    await server.ask("POST", "/v1/audio/voices", data=form(name="Soft", base="Oma", volume="0.5"))
    await server.ask("PUT", "/v1/audio/default-voice", json={"voice": "Opa"})
    await page.set_viewport_size(PHONE)
    await page.goto(server.url)
    dialog = page.get_by_role("dialog")
    await button(page, "Settings of Soft").click()
    await expect(dialog).to_contain_text("a variant of Oma")
    await expect(dialog.get_by_label("Volume")).to_have_value("50")
    await expect(dialog.get_by_label("Speed")).to_have_value("")
    await expect(dialog.get_by_label("Speed")).to_have_attribute("placeholder", re.compile("^80"))
    await button(page, "Cancel").click()

    await button(page, "Settings of Opa").click()
    await button(page, "Delete").click()
    await expect(page.get_by_role("alert")).to_have_text("alba is the default voice now.")

    await button(page, "Settings of Tante").click()
    await button(page, "Replace the recording").click()
    await choose_sample(page, recording(5))
    await server.ask("DELETE", "/v1/audio/voices/Tante")
    await button(page, "Replace").click()
    await expect(page.locator("#clone-message")).to_contain_text("Tante")
    assert (await voices_of(server))[1].keys() == {"Oma", "Soft"}

    await server.stack.aclose()
    tone.refusal = cannot_clone
    await page.goto((await serve()).url)
    unavailable = page.get_by_role("group", name="Unavailable").get_by_role("listitem")
    await expect(unavailable).to_contain_text([re.compile("Oma.*token"), "Soft"])
    for name in ("Soft", "Oma"):
        await button(page, f"Delete {name}").click()
    await expect(unavailable).to_have_count(0)


async def test_a_language_whose_model_cannot_clone_gets_one_answer(serve, page, tone):
    german = ToneModel("ton", ("de",), voices=("juergen",))
    german.refusal = cannot_clone
    server = await serve([tone, german])
    await page.goto(server.url)
    await expect(page.locator("#speak-voice")).to_contain_text("alba")
    await button(page, "Clone a voice").click()
    await page.get_by_role("dialog").get_by_label("Language").select_option("de")
    await page.get_by_role("dialog").get_by_label("Name").fill("Oma")
    await choose_sample(page, recording())
    await button(page, "Add voice").click()
    await expect(page.locator("#clone-obstacle, #clone-message")).to_contain_text(
        ["token", "token"]
    )
    assert (await voices_of(server))[1] == {}


async def test_a_preview_moves_no_row_and_its_error_or_notice_is_in_sight(serve, page):
    tone = ToneModel(voices=[f"voice{number:02}" for number in range(30)])
    tone.refusal = cannot_clone
    tone.before_frame = lambda utterance, _: 1 / (utterance.source.preset != "voice20")
    await page.set_viewport_size(PHONE)
    await page.goto((await serve([tone], instructions="Which gives a notice.")).url)
    await button(page, "Clone a voice").click()
    await expect(page.locator("#clone-obstacle")).to_contain_text("token")
    await button(page, "Cancel").click()
    for voice in ("voice20", "voice15"):
        preview = button(page, f"Preview {voice}")
        await preview.evaluate("node => node.scrollIntoView({block: 'center'})")
        before = await preview.bounding_box()
        await preview.click()
        await expect_in_sight(page, page.locator(".voice:has(:checked) [role=alert]"))
        assert await preview.bounding_box() == before
