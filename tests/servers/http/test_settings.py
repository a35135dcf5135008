import json


async def test_the_answer_says_what_overrides_and_shows_no_secret(serve):
    server = await serve(
        quiet_mode="hold", target={"den": "command:sh -c secret-one"}, hf_token="secret-two"
    )
    changes = {"quiet_mode": "lower", "target": {"house": "group:den"}}
    answer = await server.ask("PATCH", "/v1/settings", json=changes)
    assert answer["stored"] == changes
    assert answer["values"]["quiet_mode"] == "hold"
    assert answer["overrides"] == {
        "quiet_mode": {"origin": "the start command", "keys": None},
        "target": {"origin": "the start command", "keys": ["den"]},
    }
    assert "secret" not in str(answer)
    refusal = await server.ask("PATCH", "/v1/settings", 400, json={"api_key": "mine"})
    assert refusal["error"]["param"] == "api_key"


async def test_the_checks_see_this_server(server):
    server.app.live.current.lexicon_file.write_text("no rule")
    report = await server.ask("POST", "/v1/checks")
    assert [each["status"] for each in report["checks"] if each["check"] == "lexicon"] == ["fail"]


async def test_a_change_on_top_of_someone_elses_is_merged_or_refused(server):
    async def save(changes, expect, status=200):
        return await server.ask("PATCH", "/v1/settings", status, json=changes | {"expect": expect})

    def night(members):
        return {"target": {"Night": members and f"group:{members}"}}

    await save({"target": dict.fromkeys("abcd", "tcp://127.0.0.1:1")}, {})
    await save(night("a,b"), night(None))
    await save(night("a,b"), night(None))  # The answer was lost, and it is sent again.
    refusal = (await save(night("c") | {"alarm_volume": 1}, night(None), 409))["error"]
    assert refusal["code"] == "changed_meanwhile"
    assert refusal["cause"] == "Someone else has meanwhile saved the group Night: a, b."
    assert "alarm_volume" not in server.app.live.stored

    await save(night("a,b,c"), night("a,b"))
    assert (await save(night("b,d"), night("a,b")))["stored"]["target"]["Night"] == "group:b,c,d"
    await save(night(None), night("a,b"), 409)
    await save(night(None), night("b,c,d"))
    assert "removed" in (await save(night("b"), night("b,c,d"), 409))["error"]["cause"]

    await save({"quiet_hours": "21-6"}, {"quiet_hours": None})
    await save({"quiet_volume": 0.5}, {"quiet_volume": None})
    await save({"quiet_hours": "22-7"}, {"quiet_hours": None}, 409)
    assert server.app.live.current.quiet_hours == "21-6"


async def test_a_new_circle_of_groups_is_refused_and_a_stored_one_is_kept(serve, tmp_path):
    groups = {"den": "tcp://127.0.0.1:1", "a": "group:b,den", "b": "group:a", "c": "group:den"}
    (data := tmp_path / "old").mkdir()
    (data / "settings.json").write_text(json.dumps({"version": 1, "settings": {"target": groups}}))
    server = await serve(data_dir=data)
    for circle in ({"c": "group:den,C"}, {"c": "group:d", "d": "group:a,c"}):
        refusal = await server.ask("PATCH", "/v1/settings", 400, json={"target": circle})
        assert refusal["error"]["cause"] == "The group 'c' would contain itself."
    change = {"b": "group:a,den", "c": "group:a"}
    shown = await server.ask("PATCH", "/v1/settings", json={"target": change})
    assert shown["values"]["target"] == groups | change
