import re
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import expect

from tests.servers.http.page.conftest import button, prefix_proxy, shared_loop, show, upload
from tests.supervisor.mock import MockSupervisor, running_addon
from tests.support.humming_hub import humming_hub
from tests.support.satellite import SoundService
from tests.support.server import describe, speak, uri_of
from tests.support.voice_files import recording
from wyoming_pockettts.engines.pocket.model import PocketModel
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.home_assistant.addon.options import Layout

pytestmark = shared_loop


@pytest.fixture
def addon_page(page, monkeypatch):
    """Starts the add-on, whose options name English, and opens its settings through ingress."""
    monkeypatch.setattr("wyoming_pockettts.home_assistant.addon.options.INGRESS_PEER", "127.0.0.1")

    @asynccontextmanager
    async def start(root):
        layout = Layout(root=root, host="127.0.0.1", wyoming_port=0, ingress_port=0, clip_port=0)
        options = {"language": "English", "model_size": "standard", "announcements": False}
        async with (
            MockSupervisor() as supervisor,
            running_addon(layout, supervisor, check_seconds=60, **options) as addon,
            prefix_proxy(f"http://127.0.0.1:{addon.http_port}") as url,
        ):
            await page.goto(f"{url}/#settings")
            yield addon

    with humming_hub():
        yield start


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


async def add_german(page):
    languages = card(page, "Languages")
    await expect(languages).to_contain_text("Set by the add-on's options")
    await languages.get_by_text("Add a language or model").click()
    await languages.get_by_role("combobox", name="Language").select_option(label="German")
    await button(page, "Add language").click()


async def make_a_group(page, satellites):
    speakers = card(page, "Speakers and groups")
    for name, satellite in satellites.items():
        await speakers.get_by_text("Add a Wyoming satellite").click()
        await speakers.get_by_label("Name of the satellite").fill(name)
        await speakers.get_by_label("Address").fill(f"127.0.0.1:{satellite.port}")
        await button(page, "Add satellite").click()
        await expect(button(page, f"Test {name}")).to_be_visible()
    await speakers.get_by_text("Make a group").click()
    await speakers.get_by_label("Name of the group").fill("Downstairs")
    for name in satellites:
        await speakers.get_by_role("checkbox", name=name).check()
    await button(page, "Save group").click()


async def set_quiet_hours(page):
    quiet = card(page, "Quiet hours")
    await quiet.get_by_label("quiet at night").check()
    await quiet.get_by_label("From").fill("21:30")
    await button(quiet, "Save").click()
    await expect(quiet.get_by_role("status")).to_have_text("Saved")


async def upload_a_chime(page):
    await page.get_by_text("Upload a chime").click()
    await page.get_by_label("Sound file").set_input_files(upload("Big_Gong.wav", recording(1)))
    await button(page, "Add chime").click()


async def expect_all_of_it(page, app, satellites):
    german = card(page, "Languages").get_by_role("listitem").filter(has_text="German")
    await expect(german.locator(".badge")).to_have_text("ready")
    voices = (await describe(uri_of(app))).voices
    assert {"en", "de"} <= {language for voice in voices for language in voice.languages}
    assert (await speak(uri_of(app), "Guten Tag.", "juergen"))[0]
    async with page.expect_response("**/v1/chimes/big%20gong") as heard:
        await button(page, "Hear big gong").click()
    assert (await heard.value).ok
    await expect(page.get_by_label("From")).to_have_value("21:30")
    assert app.live.current.quiet_hours == "21:30-07:00"
    await button(page, "Test Downstairs").click()
    await expect(page.get_by_text("It played a chime.")).to_be_visible()
    for satellite in satellites.values():
        assert satellite.sounds.pop().pcm


async def test_an_addon_is_set_up_backed_up_and_restored_under_ingress(addon_page, page, tmp_path):
    async with SoundService() as den, SoundService() as hall:
        satellites = {"Den": den, "Hall": hall}
        async with addon_page(tmp_path / "first") as app:
            await add_german(page)
            await make_a_group(page, satellites)
            await set_quiet_hours(page)
            await upload_a_chime(page)
            await expect_all_of_it(page, app, satellites)
            async with page.expect_download() as download:
                await button(page, "Download a backup").click()
            await (await download.value).save_as(tmp_path / "backup.zip")

        async with addon_page(tmp_path / "empty") as app:
            await expect(button(page, "Hear ding")).to_be_visible()
            await page.get_by_label("Backup file").set_input_files(tmp_path / "backup.zip")
            await expect(card(page, "Backup")).to_contain_text("Restored 1 chime and the settings.")
            await expect_all_of_it(page, app, satellites)

            await button(page, "Settings of Den").click()
            await page.get_by_label("Silence before a message").fill("0.5")
            await button(page.get_by_role("dialog"), "Save").click()
            await expect(page.get_by_role("dialog")).to_have_count(0)
            assert app.live.current.speaker_lead_in == {"Den": 0.5}
            await button(page, "Settings of Downstairs").click()
            await button(page, "Remove").click()
            await expect(button(page, "Test Downstairs")).to_have_count(0)

            await page.get_by_text("Add a community model").click()
            await page.get_by_label("Its name on Hugging Face").fill("nobody/pocket-tts-czech")
            await button(page, "Add model").click()
            await expect(card(page, "Languages")).to_contain_text("Cannot download nobody/")
            await button(page, "Remove pocket-tts-czech").click()
            await expect(card(page, "Languages")).not_to_contain_text("Cannot download")

            await button(page, "Remove German").click()
            await expect(button(page, "Remove German")).to_have_count(0)
            assert list(app.speech.models) == ["english"]
            assert not list(app.live.current.models_folder.rglob("german/*.safetensors"))


async def test_a_language_that_failed_can_be_retried_and_is_offered_again_as_it_was(
    addon_page, page, tmp_path, monkeypatch
):
    load, broken = PocketModel.load, {"german"}

    def load_or_fail(model, progress):
        if model.name in broken:
            raise ModelError("The line is down.")
        return load(model, progress)

    with monkeypatch.context() as patches:
        patches.setattr(PocketModel, "load", load_or_fail)
        async with addon_page(tmp_path) as app:
            await add_german(page)
            await expect(card(page, "Languages")).to_contain_text("The line is down.")
            await button(page, "Remove German").click()
            await expect(button(page, "Remove German")).to_have_count(0)
            await add_german(page)
            await expect(button(page, "Retry German")).to_be_visible()
            assert app.live.current.extra_model == ("german",)
            broken.clear()
            async with page.expect_response(lambda answer: answer.request.method == "PUT"):
                await button(page, "Retry German").click()
            await expect(card(page, "Languages").locator(".badge")).to_have_text(["ready", "ready"])


async def test_it_says_what_overrides_it_and_what_is_mistyped(addon_page, page, tmp_path):
    (tmp_path / "config").mkdir()
    (tmp_path / "config" / "settings.toml").write_text('quiet_hours = "23-6"\nquiet_mod = "hold"')
    async with addon_page(tmp_path) as app:
        await app.live.change({"extra_model": ["german"]})
        await expect(page.get_by_label("From")).to_have_value("23:00")
        await expect(page.get_by_label("From")).to_be_disabled()
        await expect(card(page, "Quiet hours")).to_contain_text("Set by settings.toml")
        await expect(page.locator("#banner")).to_contain_text("did you mean quiet_mode")
        await button(page, "Run the checks").click()
        await expect(card(page, "Checks")).to_contain_text(re.compile("data folder", re.IGNORECASE))
        await expect(card(page, "Checks").get_by_text("Cloning needs")).to_have_count(1)
        await show(page, "Speak")
        await button(page, "Speak").click()
        await expect(page.locator("#spoken-by")).to_contain_text("english")
