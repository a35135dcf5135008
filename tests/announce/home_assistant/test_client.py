import asyncio

import pytest
from pydantic import SecretStr

from tests.announce.home_assistant.mock import TOKEN
from tests.support.server import until
from wyoming_pockettts.home_assistant.client import (
    HomeAssistant,
    RefusedError,
    TokenError,
    UnreachableError,
)
from wyoming_pockettts.problems import Problems


async def test_it_comes_back_with_its_subscriptions_and_clears_its_problem(ha):
    problems, events, connects = Problems(), [], []

    async def note_connect():
        connects.append(len(ha.subscriptions))

    client = HomeAssistant(ha.url, SecretStr(TOKEN), 30, problems)
    client.on_connect(note_connect)
    undo = client.on_event("rang", events.append)
    async with client:
        await until(lambda: connects)
        ha.up = False
        await until(lambda: problems.of("home_assistant"))
        with pytest.raises(UnreachableError):
            await client.command("get_config")
        ha.up = True
        await until(lambda: connects == [2, 2])
        assert (list(problems), client.status().state) == ([], "connected")
        await ha.fire("rang", door="front")
        await until(lambda: events)
        undo()
        await client.command("get_config")
        await ha.fire("rang", door="back")
        await client.command("get_config")
        assert events == [{"door": "front"}]
        assert "rang" not in [kind for _, _, kind in ha.subscriptions]


async def test_a_slow_action_holds_up_no_other_and_ends_with_the_link(ha):
    ha.add("assist_satellite.den", 1)
    ha.may_finish.clear()
    ha.failing = ["press"]
    async with HomeAssistant(ha.url, SecretStr(TOKEN), 30, Problems()) as client:
        fields = {"entity_id": "assist_satellite.den", "media_id": "none"}
        slow = asyncio.create_task(client.call("assist_satellite.announce", fields))
        await until(lambda: ha.calls)
        with pytest.raises(RefusedError, match="The device said no") as refused:
            await client.call("button.press")
        assert refused.value.reason == "home_assistant_error"
        await ha.drop_sockets()
        with pytest.raises(UnreachableError):
            await slow


async def test_a_wrong_token_is_tried_again_only_when_it_is_needed(ha, monkeypatch):
    async with HomeAssistant(ha.url, SecretStr("later"), 30, Problems()) as client:
        monkeypatch.setattr("wyoming_pockettts.home_assistant.client.TOKEN_RETRY_SECONDS", 600)
        await until(lambda: client.status().state == "token_refused")
        monkeypatch.setattr("tests.announce.home_assistant.mock.TOKEN", "later")
        with pytest.raises(TokenError):
            await client.state("light.lamp")
        monkeypatch.setattr("wyoming_pockettts.home_assistant.client.TOKEN_RETRY_SECONDS", 0)
        assert await client.state("light.lamp")
