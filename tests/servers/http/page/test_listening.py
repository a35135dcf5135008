from playwright.async_api import expect

from tests.servers.http.page.conftest import button, shared_loop, show
from tests.support.hearing import HummingModel, PitchReader
from wyoming_pockettts.listening import service
from wyoming_pockettts.speech.request import Request

pytestmark = shared_loop


async def test_a_listener_is_set_and_what_it_mishears_can_be_played(page, serve, monkeypatch):
    monkeypatch.setattr(service, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(service, "REST", 0)
    wrong = {"Done": "<b>Dome</b>", "The front door is locked.": "The front door is unlocked."}
    server = await serve([HummingModel()], cache=True, seed=None)
    await server.ask("POST", "/v1/listening/check", 409)
    await server.ask("GET", "/v1/listening/report", 404)
    await page.goto(server.url)
    await show(page, "Settings")
    card = page.get_by_role("region", name="Listening")
    await expect(card).to_contain_text("Off. Enter the address")
    async with PitchReader(hears=lambda text: wrong.get(text, text)) as reader:
        await card.get_by_label("Speech-to-text service").fill("whisper")
        await button(card, "Save").click()
        await expect(card).to_contain_text("tcp://HOST:PORT")
        await card.get_by_label("Speech-to-text service").fill(reader.uri.removeprefix("tcp://"))
        await button(card, "Save").click()
        await expect(card).to_contain_text("heard once while the house is quiet")
        for text in ("Done", "Okay"):
            await server.app.service.synthesize(Request(text=text))
        await expect(card).to_contain_text("1 heard right")
        await card.get_by_text("Misheard replies (1)").click()
        await expect(card).to_contain_text("Heard as “<b>Dome</b>”")
        await expect(card.get_by_role("link", name="lexicon")).to_be_visible()
        async with page.expect_response("**/listening/replies/*") as reply:
            await button(card, "Hear “Done”").click()
        assert (await reply.value).ok

        await button(card, "Run the listening check").click()
        await card.get_by_text("Hear the 12 sentences").click()
        await expect(card).to_contain_text("Lost: locked · Invented: unlocked")
        async with page.expect_response("**/listening/clips/*") as clip:
            await button(card, "Hear “The front door is locked.”").click()
        assert (await clip.value).ok
        assert (await server.ask("GET", "/v1/listening/report"))["ok"]
        await expect(card).to_contain_text("Checked: ")
        assert await server.ask("DELETE", "/v1/cache") == {"deleted": 2}
        await expect(card.get_by_text("Misheard replies")).to_be_hidden()

        reader.fault = "hang"
        await button(card, "Run the listening check").click()
        await button(card, "Stop the check").click()
        reader.fault = "error"
        await button(card, "Run the listening check").click()
        await expect(card).to_contain_text("Out of memory")
        await expect(card).not_to_contain_text("Speech is understood")
    await card.get_by_label("Check speech by listening").uncheck()
    await button(card, "Save").click()
    await expect(button(card, "Run the listening check")).to_be_disabled()
    assert server.app.live.stored == {"listener": f"off {reader.uri}"}
    await page.reload()
    await expect(card.get_by_label("Speech-to-text service")).to_have_value(reader.uri)
    await expect(card.get_by_label("Check speech by listening")).not_to_be_checked()
    await server.ask("GET", "/v1/listening/clips/00.wav", 404)
