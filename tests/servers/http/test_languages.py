"""Adding and removing models over HTTP."""

import json

import pytest

from tests.support.hub import MockHub

pytestmark = pytest.mark.usefixtures("fast_machine")

MODELS = "/v1/settings/models"


def row(answer, name):
    return next(model for model in answer["models"] if model["name"] == name)


async def test_a_model_is_added_stored_and_removed_though_the_hub_is_down(serve):
    with MockHub():
        server = await serve()
        stored = server.app.live.current.data_dir / "settings.json"
        listed = await server.ask("GET", MODELS)
        assert (row(listed, "tone")["fixed"], row(listed, "german")["size"]) == (True, "standard")
        for name in ("de", "de", "german"):
            assert row(await server.ask("PUT", f"{MODELS}/{name}"), "german")["served"]
        assert "german" in stored.read_text()
        await server.poll("/health", lambda health: "german" in (health["cause"] or ""))
        assert await server.speak()
        for _ in range(2):
            assert not row(await server.ask("DELETE", f"{MODELS}/german"), "german")["served"]
        assert "extra_model" not in json.dumps(json.loads(stored.read_text()))
        assert (await server.ask("GET", "/health"))["state"] == "ready"
        await server.ask("DELETE", f"{MODELS}/tone", 400)
        await server.ask("DELETE", f"{MODELS}/klingon", 404)
        await server.ask("PUT", f"{MODELS}/klingon", 400)


async def test_a_mistyped_owner_can_be_corrected_without_a_restart(serve):
    with MockHub() as hub:
        server = await serve()
        await server.ask("PUT", f"{MODELS}/typo/pocket-tts-czech")
        await server.poll("/health", lambda health: health["cause"])
        refusal = await server.ask("PUT", f"{MODELS}/right/pocket-tts-czech", 400)
        assert "Remove it first" in refusal["error"]["message"]
        await server.ask("DELETE", f"{MODELS}/pocket-tts-czech")
        await server.ask("PUT", f"{MODELS}/right/pocket-tts-czech")
        await server.poll("/health", lambda health: health["cause"])
        assert any("right/pocket-tts-czech" in asked.path for asked in hub.requests)
