import logging
import socket

import pytest
from aiohttp.test_utils import make_mocked_request

from tests.support.tools import free_port
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.servers.http.access import Access
from wyoming_pockettts.servers.http.failures import HttpError

KEY = "correct-horse"
NORMALIZE = {"method": "POST", "path": "/v1/normalize", "json": {"input": "1"}}
SITE = "https://chat.example.org"


@pytest.mark.parametrize("address", ["0.0.0.0:1", "[::]:1", "192.168.1.2:1", "tts.lan:1"])
def test_beyond_loopback_there_must_be_a_key_or_the_word_for_none(make_settings, address):
    for keyless in ({}, {"api_key": ""}, {"http_allow": ["127.0.0.1"]}):
        with pytest.raises(SettingsError, match=r"--api-key.*--http-without-key"):
            Access(make_settings(http=address, **keyless))
    Access(make_settings(http=address, api_key=KEY))
    Access(make_settings(http=address, http_without_key=True))


async def test_every_route_but_the_page_and_health_needs_the_key(serve):
    server = await serve(api_key=KEY)
    for path, operations in (await server.ask("GET", "/openapi.json"))["paths"].items():
        for method in operations if path != "/health" else ():
            if method == "get" and path in {"/v1/audio/voices", "/v1/audio/models"}:
                await server.ask(method, path, 401, headers={"Authorization": "Bearer wrong"})
                continue
            await server.ask(method, path.replace("{", "").replace("}", ""), 401)
    await server.ask("GET", "/")
    assert set(await server.ask("GET", "/health")) == {"status", "state"}
    for wrong in ("Bearer", f"Bearer {KEY}x", f"Bearer {KEY[:-1]}", f"Basic {KEY}", "Bearer é"):
        await server.ask(**NORMALIZE, status=401, headers={"Authorization": wrong})
    right = {"Authorization": f"bearer {KEY}"}
    await server.ask(**NORMALIZE, headers=right)
    assert "models" in await server.ask("GET", "/health", headers=right)


@pytest.mark.parametrize("host", ["host.docker.internal:10201", "pockettts:10201"])
async def test_open_webui_works_from_a_container(serve, host):
    """It sends the key with speech, but not when it asks for the two lists."""
    server, headers = await serve(api_key=KEY), {"Host": host}
    voices = await server.ask("GET", "/v1/audio/voices", headers=headers)
    models = await server.ask("GET", "/v1/audio/models", headers=headers)
    assert voices == {"voices": [{"id": name, "name": name} for name in ("alba", "marius")]}
    assert models == {"models": [{"id": "tone", "name": "tone"}]}
    headers["Authorization"] = f"Bearer {KEY}"
    body = {"input": "Hello.", "voice": "marius", "model": "tone"}
    assert await server.ask("POST", "/v1/audio/speech", json=body, headers=headers)


@pytest.mark.parametrize(("trusted", "status"), [("127.0.0.1", 200), ("127.0.0.2", 401)])
async def test_only_a_trusted_peer_needs_no_key(serve, trusted, status):
    server = await serve(api_key=KEY, http_trust=[trusted])
    await server.ask(**NORMALIZE, status=status, headers={"X-Forwarded-For": trusted})


async def test_malformed_http_does_not_put_the_key_in_the_log(serve, caplog):
    server = await serve(api_key=KEY)
    caplog.set_level(logging.DEBUG)
    reader, _ = await server.connect(f"GET / HTTP/1.1\r\nAuthorization Bearer {KEY}\r\n".encode())
    assert b"400" in await reader.readline()
    assert "malformed" in caplog.text
    assert KEY not in caplog.text


async def test_only_known_names_and_addresses_are_answered(serve):
    server = await serve(http_host=["TTS.lan"])
    for host in (
        "localhost:1",
        "[::1]:1",
        "10.0.0.2",
        "tts.lan.",
        "Tts.Lan:80",
        socket.gethostname(),
    ):
        await server.ask("GET", "/health", headers={"Host": host})
    for host in ("example.org", "localhost.example.org", "127.0.0.1.example.org", "localhost:1@x"):
        refusal = await server.ask("GET", "/health", 403, headers={"Host": host})
        assert "--http-host" in refusal["error"]["message"]


async def test_an_error_has_its_cause_cure_and_setting_apart(server):
    assert await server.ask("GET", "/v1/backup", 403, headers={"Host": "printer"}) == {
        "error": {
            "cause": (cause := "This server does not answer to the name 'printer'."),
            "cure": (cure := "Use its IP address, or allow that name."),
            "setting": "http_host",
            "where": (where := "The setting is --http-host."),
            "message": f"{cause} {cure} {where}",
            "type": "invalid_request_error",
            "param": None,
            "code": "unknown_host",
        }
    }


@pytest.mark.parametrize(
    ("settings", "host", "statuses"),
    [
        ({}, "printer", (403, 403, 403)),
        ({}, "printer.internal", (403, 403, 403)),
        ({}, "host.docker.internal", (200, 200, 200)),
        ({"api_key": KEY}, "tts.example.org", (200, 401, 200)),
        # A site that points its name at us must not borrow the trust that its visitor has.
        ({"api_key": KEY, "http_trust": ["127.0.0.1"]}, "tts.example.org", (200, 401, 200)),
    ],
)
async def test_a_strange_name_needs_the_key(serve, settings, host, statuses):
    server, (page, keyless, with_key) = await serve(**settings), statuses
    await server.ask("GET", "/", page, headers={"Host": host})
    await server.ask("GET", "/v1/backup", keyless, headers={"Host": host})
    headers = {"Host": host, "Authorization": f"Bearer {KEY}"}
    await server.ask("GET", "/v1/backup", with_key, headers=headers)


async def test_a_server_that_was_opened_to_all_answers_to_a_containers_name(make_settings):
    access = Access(make_settings(http="0.0.0.0:1", http_without_key=True))

    async def answer(_):
        return "answered"

    def ask(host):
        request = make_mocked_request("GET", "/v1/models", headers={"Host": host})
        return access.guard(request, answer)

    assert await ask("pockettts:10201") == "answered"
    with pytest.raises(HttpError, match="does not answer"):
        await ask("example.org")


async def test_only_allowed_peers_connect(serve):
    ingress = await serve(http_allow=["127.0.0.0/24"], http_host=["*"])
    home = {"Host": "home.example.org:8123", "Origin": "http://home.example.org:8123"}
    await ingress.ask(**NORMALIZE, headers=home)
    closed = await serve(http_allow=["172.30.32.2"])
    refusal = await closed.ask("GET", "/", 403, headers={"X-Forwarded-For": "172.30.32.2"})
    assert "--http-allow" in refusal["error"]["message"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": SITE}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:2", "Host": "localhost:1"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://localhost:1", "Host": "localhost:1"}, 200),
        ({"Origin": SITE, "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": SITE, "X-Forwarded-Host": "chat.example.org"}, 200),
    ],
)
async def test_other_sites_cannot_write(server, headers, status):
    await server.ask(**NORMALIZE, status=status, headers=headers)


@pytest.mark.parametrize(("origins", "allowed"), [([], None), ([f"{SITE}/"], SITE), (["*"], "*")])
async def test_cors_is_off_until_it_is_configured(serve, origins, allowed):
    server = await serve(cors_origin=origins, api_key=KEY)
    url = f"{server.url}/v1/audio/speech"
    headers = {"Origin": SITE, "Sec-Fetch-Site": "cross-site"}
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    async with server.client.options(url, headers=headers | asking) as preflight:
        assert preflight.headers.get("Access-Control-Allow-Origin") == allowed
        assert preflight.ok == bool(allowed)
    headers["Authorization"] = f"Bearer {KEY}"
    async with server.client.post(url, headers=headers, json={"input": "Hi."}) as response:
        assert response.headers.get("Access-Control-Allow-Origin") == allowed
        assert response.status == (200 if allowed else 403)


async def test_the_page_serves_only_its_own_files(server):
    for name in ("..%2Fserver.py", "%2e%2e", "x.js", "%00"):
        reader, _ = await server.connect(
            f"GET /static/{name} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        )
        assert b"404" in await reader.readline()


async def test_a_port_in_use_is_one_clear_line(serve):
    address = f"127.0.0.1:{free_port()}"
    await serve(http=address)
    with pytest.raises(SettingsError, match=f"{address}: Address already in use.*--http"):
        await serve(http=address)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("http", "10201"),
        ("api_key", "two words"),
        ("http_host", ["http://tts.lan"]),
        ("http_allow", ["tts.lan"]),
        ("cors_origin", ["chat.example.org"]),
    ],
)
def test_a_setting_that_could_not_work_is_refused(make_settings, name, value):
    with pytest.raises(ValueError, match=name):
        make_settings(**{name: value})
