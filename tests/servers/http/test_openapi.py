import asyncio
import re
import sys
from pathlib import Path

import pytest

from wyoming_pockettts.servers.http.server import HttpServer

CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance"


async def test_the_document_has_exactly_the_routes_of_the_api(server):
    app = HttpServer(
        server.app.speech, server.app.announcer, server.app.listening, server.app.speakers, None
    ).app
    served = {
        (route.method.lower(), route.resource.canonical)
        for route in app.router.routes()
        if route.method != "HEAD" and re.match("/(v1|health|metrics)", route.resource.canonical)
    }
    paths = (await server.ask("GET", "/openapi.json"))["paths"]
    assert {(method, path) for path in paths for method in paths[path]} == served
    assert all(operation["summary"] for path in paths.values() for operation in path.values())


@pytest.mark.timeout(200)
async def test_schemathesis_finds_no_server_error(serve, tmp_path):
    server = await serve(
        target={"den": "command:sh -c 'cat > /dev/null'"},
        max_waiting_jobs=1000,
        local_files_only=True,
    )
    # A message that is repeated for hours would be waited for.
    (tmp_path / "schemathesis.toml").write_text('parameters = { "query.wait" = "false" }')
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{server.url}/openapi.json", "--url", server.url, "--checks", CHECKS),
        *("--seed", "1", "--max-examples", "5", "--phases", "examples,fuzzing"),
        *("--exclude-path", "/v1/announcements/events"),  # It never ends.
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    report = (await process.communicate())[0].decode()
    assert process.returncode == 0, report
    operations = sum(map(len, (await server.ask("GET", "/openapi.json"))["paths"].values()))
    assert f"Tested: {operations - 1}" in report
