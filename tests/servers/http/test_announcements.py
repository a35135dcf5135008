import asyncio
import json
import shlex

import pytest

from tests.support.server import PATIENCE

ANNOUNCE = "/v1/announcements"


@pytest.fixture
async def server(serve, tmp_path):
    player = f"cat > {shlex.quote(str(tmp_path / 'heard'))}"
    return await serve(target={"den": f"command:sh -c {shlex.quote(player)}"})


async def statuses(response, last):
    seen = []
    async with asyncio.timeout(PATIENCE):
        async for line in response.content:
            if line.startswith(b"data: "):
                seen.append(json.loads(line[6:])["status"])
                if seen[-1] == last:
                    break
    return seen


@pytest.mark.parametrize("payload", ["Dinner.", '{"message": "Dinner.", "targets": ["den"]}'])
async def test_an_announcement_is_heard_and_followed(server, tmp_path, payload):
    async with server.client.get(f"{server.url}{ANNOUNCE}/events") as events:
        assert (await server.ask("POST", ANNOUNCE, data=payload))["id"]
        assert await statuses(events, "done") == ["queued", "playing", "done"]
    assert await server.speak("Dinner.") in (tmp_path / "heard").read_bytes()


async def test_stopping_and_replaying(server):
    await server.ask("POST", ANNOUNCE, json={"text": "On and on. " * 50, "id": 7})
    listing = await server.poll(
        f"{ANNOUNCE}/targets", lambda found: found["targets"][0]["speaking"]
    )
    assert listing["chimes"]
    await server.ask("POST", f"{ANNOUNCE}/stop", 400, json={"traget": "den"})
    assert await server.ask("POST", f"{ANNOUNCE}/stop", json={"id": 8}) == {"stopped": 0}
    assert await server.ask("POST", f"{ANNOUNCE}/stop") == {"stopped": 1}
    async with server.client.get(f"{server.url}{ANNOUNCE}/events?replay=true") as events:
        assert await statuses(events, "cancelled") == ["queued", "playing", "failed", "cancelled"]


@pytest.mark.parametrize(
    ("fields", "words"), [({"targets": "attic"}, "den"), ({"speed": "fast"}, "speed")]
)
async def test_a_refusal_names_the_cause(server, fields, words):
    refusal = await server.ask("POST", ANNOUNCE, 400, json={"text": "Dinner."} | fields)
    assert words in refusal["error"]["message"]


async def test_waiting_until_it_has_been_said(server, tmp_path):
    answer = await server.ask("POST", f"{ANNOUNCE}?wait=true", data="Dinner.")
    assert [(each["target"], each["status"]) for each in answer["outcomes"]] == [("den", "done")]
    assert await server.speak("Dinner.") in (tmp_path / "heard").read_bytes()
    await server.ask("POST", f"{ANNOUNCE}?wait=soon", 400, data="Dinner.")


async def test_a_request_that_is_sent_again_with_its_key_is_said_once(server):
    again = {"data": "Dinner.", "headers": {"Idempotency-Key": "press"}}
    first, second = [await server.ask("POST", f"{ANNOUNCE}?wait=true", **again) for _ in range(2)]
    assert first == second
    [row] = (await server.ask("GET", ANNOUNCE))["announcements"]
    assert (row["message"], row["times_said"]) == (first["message"], 1)


async def test_rows_are_listed_and_stopped_one_by_one(server):
    for text in "On and on. " * 50, "Second":
        await server.ask("POST", ANNOUNCE, json={"text": text, "id": "same"})
    listing = await server.ask("GET", ANNOUNCE)
    assert listing["home_assistant"] == {"state": "off", "problem": None}
    row = listing["announcements"][0]["row"]
    assert await server.ask("DELETE", f"{ANNOUNCE}/rows/{row}") == {"stopped": 1}
    rows = (await server.ask("GET", ANNOUNCE))["announcements"]
    assert [(row["text"][:6], row["open"]) for row in rows] == [("On and", True), ("Second", False)]
