import asyncio
import json

import pytest

from wyoming_pockettts.checks.startup import check_settings
from wyoming_pockettts.errors import RequestError, SettingsError
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.settings.stored import MAX_ENTRIES, stored_file

DEN, SHED = "tcp://127.0.0.1:1", "tcp://127.0.0.1:2"


def live_with(settings, content=None, problems=None):
    if content is not None:
        settings.data_dir.mkdir(exist_ok=True)
        text = json.dumps({"version": 1, "settings": content})
        stored_file(settings).write_text(content if isinstance(content, str) else text)
    return LiveSettings(settings, check_settings, problems)


async def test_a_change_is_applied_and_survives_a_restart(settings):
    live, applied = live_with(settings), []

    async def follow(changed):
        applied.append(changed.quiet_hours)

    live.follow(follow)
    await live.change({"quiet_hours": "22:00-07:00", "target": {"den": DEN}})
    await live.change({"target": {"shed": SHED}})
    assert live_with(settings).current.target == {"den": DEN, "shed": SHED}
    await live.change({"quiet_hours": None, "target": {"den": None}})
    assert applied == ["22:00-07:00", "22:00-07:00", None]
    assert json.loads(stored_file(settings).read_text()) == {
        "version": 1,
        "settings": {"target": {"shed": SHED}},
    }


def test_what_is_given_at_start_wins_and_tables_and_lists_hold_both(make_settings):
    given = make_settings(quiet_mode="lower", target={"den": DEN}, extra_model=["french"])
    stored = {
        "quiet_mode": "hold",
        "quiet_volume": 0.5,
        "target": {"den": SHED, "both": "group:den"},
        "extra_model": ["german", "french"],
    }
    current = live_with(given, stored).current
    assert (current.quiet_mode, current.quiet_volume) == ("lower", 0.5)
    assert current.target == {"den": DEN, "both": "group:den"}
    assert current.extra_model == ("french", "german")


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"target": {"x": " command:true"}}, "runs a program"),
        ({"target": ["x=command:true"]}, "wrong form"),
        ({"target": "x=command:true"}, "wrong form"),
        ({"target": {"x": "group:nobody"}}, "nobody"),
        ({"target": {"den": None}}, "den"),
        ({"extra_model": ["/"]}, "in a folder"),
        ({"extra_model": ["klingon"]}, "klingon"),
        ({"quiet_hours": "late"}, "two different times"),
        ({"quiet_volume": {"a": 1}}, "wrong form"),
        ({"data_dir": "elsewhere"}, "cannot be set"),
        ({"target": {f"t{n}": DEN for n in range(MAX_ENTRIES)}}, "Remove some"),
    ],
)
async def test_a_bad_change_is_refused_and_nothing_is_stored(settings, changes, why):
    live = live_with(settings, {"target": {"den": DEN, "house": "group:den"}})
    before = live.current, stored_file(settings).read_bytes()
    with pytest.raises(RequestError, match=why):
        await live.change({"quiet_mode": "hold"} | changes)
    assert (live.current, stored_file(settings).read_bytes()) == before


async def test_a_part_that_refuses_undoes_the_others(settings):
    live, seen = live_with(settings), []

    async def take(changed):
        seen.append(changed.quiet_mode)

    async def refuse(_):
        raise SettingsError("No.")

    live.follow(take)
    live.follow(refuse)
    with pytest.raises(RequestError, match="No"):
        await live.change({"quiet_mode": "hold"})
    assert seen == ["hold", "lower"]
    assert not stored_file(settings).exists()


async def test_an_entry_that_cannot_be_used_is_left_out_and_kept(settings):
    targets = {"house": "group:den", "den": DEN, "tv": "media_player.tv"}
    live = live_with(settings, {"target": targets, "of_a_later_release": 1}, problems := Problems())
    assert live.current.target.keys() == {"house", "den"}
    assert [entry.key or entry.name for entry, _ in live.left_out] == ["tv", "of_a_later_release"]
    causes = sorted(problem.cause.partition(".")[0] for problem in problems)
    assert causes == [
        f"Ignoring {name} from the Settings screen" for name in ("of_a_later_release", "target")
    ]
    await live.change({"quiet_mode": "hold"})
    assert live_with(settings).stored["target"] == targets


async def test_a_folder_is_not_stored_by_its_relative_path(settings, pocket_folder, monkeypatch):
    monkeypatch.chdir(pocket_folder.parent.parent)
    with pytest.raises(RequestError, match="only at start"):
        await live_with(settings).change({"extra_model": ["/".join(pocket_folder.parts[-2:])]})


@pytest.mark.parametrize("text", ["{", "[]", '{"version": 1, "setings": {}}', "\0" * 99])
async def test_a_damaged_file_is_reported_and_kept_beside_the_next(settings, text):
    live = live_with(settings, text, problems := Problems())
    assert "restore a backup" in str(*problems)
    await live.change({"quiet_mode": "hold"})
    assert list(problems) == []
    assert (settings.data_dir / "settings.json.damaged").read_text() == text
    stored_file(settings).write_text(text)
    await live.change({"quiet_volume": 0.5})
    assert live_with(settings).stored == {"quiet_mode": "hold", "quiet_volume": 0.5}


@pytest.mark.parametrize("text", ['{"version": 2}', '{"version": 2, "settings": {}}'])
async def test_a_newer_file_is_reported_and_never_written_over(settings, text):
    live = live_with(settings, text, problems := Problems())
    assert "settings.json" in str(*problems)
    with pytest.raises(RequestError, match=r"settings\.json"):
        await live.change({"quiet_mode": "hold"})
    assert stored_file(settings).read_text() == text


async def test_a_chosen_voice_wins_until_another_is_given(make_settings):
    live, other = live_with(make_settings(voice="alba")), live_with(make_settings(voice="alba"))
    await live.choose_voice("marius")
    await other.reread_voice()
    assert (other.current.voice, other.given.voice) == ("marius", "alba")
    assert live_with(make_settings(voice="alba")).current.voice == "marius"
    assert live_with(make_settings(voice="anna")).current.voice == "anna"
    await live.choose_voice(None)
    assert live_with(make_settings(voice="alba")).current.voice == live.current.voice == "alba"


async def test_what_the_supervisor_finds_is_the_lowest_layer_and_can_mend_an_entry(settings):
    live = live_with(settings, {"target": {"hall": "mqtt:hall"}}, problems := Problems())
    assert (live.current.target, len(list(problems))) == ({}, 1)
    await live.add_found({"mqtt": "mqtt://127.0.0.1:1", "listener": DEN})
    assert (live.current.target, list(problems)) == ({"hall": "mqtt:hall"}, [])
    assert live.origin_of("listener") == "the Supervisor"
    await live.change({"listener": SHED})
    assert (live.current.listener, live.origin_of("listener")) == (SHED, "the Settings screen")


async def test_findings_that_come_together_are_all_kept(settings):
    live, found = live_with(settings), {"mqtt": "mqtt://127.0.0.1:1", "listener": DEN}
    await asyncio.gather(*(live.add_found({name: value}) for name, value in found.items()))
    assert live.found == found


async def test_a_fault_in_what_was_given_is_not_blamed_on_stored_entries(make_settings, tmp_path):
    (phrases := tmp_path / "phrases.txt").write_text("Done.")
    live = live_with(make_settings(cache_phrases=phrases), {"quiet_mode": "hold"})
    phrases.unlink()
    await live.change({"quiet_volume": 0.5})
    assert (live.current.quiet_mode, live.left_out) == ("hold", [])
