import pytest

from tests.announce.home_assistant.mock import ANNOUNCE, PLAY
from tests.announce.support import LONG
from tests.support.server import running, until
from tests.support.tone import ToneModel
from wyoming_pockettts.speech.request import Request


@pytest.fixture
def serve(make_settings, ha, den):
    settings = ha.settings | {"target": {"den": den.address}}
    return lambda **changes: running(make_settings(**settings | changes), [ToneModel()])


async def listening(ha):
    await until(lambda: "pockettts_stop" in [kind for _, _, kind in ha.subscriptions])


async def finished(ha, count=1):
    await until(lambda: sum(event["finished"] for event in ha.fired) >= count)
    return [event for event in ha.fired if event["finished"]]


async def test_events_are_spoken_stopped_and_answered(serve, ha, den):
    async with serve() as app:
        await listening(ha)
        await ha.fire("pockettts_say", text="Hi", volume="loud", id="wrong")
        await ha.fire("pockettts_stop", traget="den")
        for count in 3, 4:
            await ha.fire("pockettts_say", message=21.5, id=7)
            await finished(ha, count)
        wrong, stop, *said = await finished(ha, 4)
        assert [(e["id"], e["field"]) for e in (wrong, stop)] == [
            ("wrong", "volume"),
            (None, "traget"),
        ]
        assert [(e["id"], e["outcomes"][0]["status"]) for e in said] == [(7, "done")] * 2
        assert den.heard() == [(await app.service.synthesize(Request(text="21.5"))).pcm] * 2

        await ha.fire("pockettts_say", message=LONG, id="long")
        await ha.fire("pockettts_stop", id="long")
        assert (await finished(ha, 5))[-1]["status"] == "cancelled"
        await ha.fire("pockettts_say", message=LONG)
        await until(lambda: ha.fired[-1]["status"] == "playing")
    assert "stopping" in (await finished(ha, 6))[-1]["reason"]


async def test_outcomes_wait_for_a_home_assistant_that_restarts(serve, ha):
    async with serve() as app:
        await listening(ha)
        ha.up = False
        await ha.drop_sockets()
        await until(lambda: app.home_assistant.status().state == "unreachable")
        await app.announcer.outcomes(await app.announcer.submit("Hi", target="den"))
        ha.up = True
        await finished(ha)
        assert [event["status"] for event in ha.fired] == ["queued", "playing", "done"]
        assert app.home_assistant.status().state == "connected"


async def test_a_new_speaker_appears_by_itself(serve, ha, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.home_assistant.players.FRESH_SECONDS", 600)
    async with serve() as app:
        await listening(ha)
        ha.add("media_player.new", PLAY | ANNOUNCE, attributes={"friendly_name": "Porch"})
        await ha.fire("entity_registry_updated")
        await until(lambda: "Porch" in [target.label for target in app.announcer.targets()])


@pytest.mark.parametrize("state", ["token_refused", "not_admin"])
async def test_a_token_that_will_not_do_is_reported(serve, ha, state):
    ha.admin = False
    async with serve(**({"ha_token": "wrong"} if state == "token_refused" else {})) as app:
        await until(lambda: app.home_assistant.status().state == state)
        assert "--ha-token" in app.home_assistant.status().problem


async def test_values_are_taken_as_templates_give_them(serve, ha, den):
    texts = {"speed": "2", "speaker_volume": " 0.60", "repeat": "2.0", "repeat_every": "0.01"}
    texts |= {"expires": "30", "chime": "off", "end_chime": "false", "occupied": "off"}
    blanks = {"voice": "", "language": " ", "priority": "", "id": "", "volume": None}
    async with serve() as app:
        await listening(ha)
        await ha.fire("pockettts_say", message="Hi", **texts, **blanks)
        await finished(ha)
        assert den.heard() == [(await app.service.synthesize(Request(text="Hi", speed=2))).pcm] * 2

        # A list of rooms that has come out blank must not wake the whole house.
        for fields in {"occupied": ""}, {"targets": ""}, {"speaker_volume": "unavailable"}:
            await ha.fire("pockettts_say", message="Hi", **fields)
        await ha.fire("pockettts_say", message="on", occupied="den")
        ends = [(event["status"], event["field"]) for event in (await finished(ha, 5))[1:]]
        refused = [("failed", field) for field in ("targets", "speaker_volume")]
        assert ends == [("cancelled", None), *refused, ("done", None)]


async def test_each_copy_of_a_call_is_answered_and_it_is_said_once(serve, ha, den):
    def answers():
        return [(each["finished"], each["said"]) for each in ha.fired if "said" in each]

    call = {
        "token": "call",
        "age": "0.5",
        "fields": {"message": "Hi [pause 1s] there", "room": "den"},
    }
    async with serve() as app:
        await listening(ha)
        await ha.fire("pockettts_say", **call)
        await until(answers)
        assert app.announcer.journal.path.exists()
        await until(lambda: answers()[-1] == (True, True))
    ha.fired.clear()
    ha.subscriptions.clear()
    async with serve():
        await listening(ha)
        await ha.fire("pockettts_say", **call)
        await until(answers)
        assert (answers(), len(ha.fired), len(den.heard())) == ([(True, True)], 1, 1)

        await ha.fire("pockettts_say", token="wrong", message="Hi", colour="red")
        await until(lambda: (True, False) in answers())
        await ha.fire("pockettts_stop", token="stop", age="0", fields={"room": "attic"})
        await until(lambda: "stopped" in ha.fired[-1])
        assert "attic" in ha.fired[-1]["reason"]


async def test_the_script_of_1_1_0_still_means_everywhere_by_no_targets(serve, ha):
    fields = {"id": "say-1", "message": "Hi", "targets": [], "occupied": False, "repeat": 1}
    unset = "speaker_volume chime end_chime voice language priority repeat_every expires"
    async with serve():
        await listening(ha)
        await ha.fire("pockettts_say", message="Hi", targets=[])
        await ha.fire("pockettts_say", **fields, **dict.fromkeys(unset.split()))
        assert [event["status"] for event in await finished(ha, 2)] == ["cancelled", "done"]


async def test_a_flood_leaves_room_for_an_alarm(serve, ha, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.announce.inbox.MAX_WAITING", 2)
    async with serve():
        await listening(ha)
        for _ in range(6):
            await ha.fire("pockettts_say", message="Hi", targets="attic")
        await ha.fire("pockettts_say", message="Fire", priority="urgent")
        codes = [event["code"] for event in await finished(ha, 7)]
        assert ("busy" in codes, ha.fired[-1]["status"]) == (True, "done")
