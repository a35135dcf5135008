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
    server.app.service.settings.lexicon_file.write_text("no rule")
    report = await server.ask("POST", "/v1/checks")
    assert [each["status"] for each in report["checks"] if each["check"] == "lexicon"] == ["fail"]
