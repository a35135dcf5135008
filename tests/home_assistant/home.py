"""Starts the real Home Assistant, and talks to it."""

import asyncio
import os
import re
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import yaml

from tests.support.server import PATIENCE

ROOT = Path(__file__).parents[2]
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PYTHON = _CACHE / "wyoming-pockettts" / "home-assistant" / "venv" / "bin" / "python"


@asynccontextmanager
async def home_assistant(folder):
    (folder / "configuration.yaml").touch()
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        PYTHON, "-I", Path(__file__).with_name("core.py"), folder, stdin=pipe, stdout=pipe
    )
    try:
        token = (await asyncio.wait_for(process.stdout.readline(), 2 * PATIENCE)).decode().strip()
        assert token, "Home Assistant did not start"
        async with aiohttp.ClientSession(
            "http://127.0.0.1:8123",
            headers={"Authorization": f"Bearer {token}"},
            timeout=aiohttp.ClientTimeout(total=PATIENCE),
        ) as session:
            yield Home(folder, session, token)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def examples(page):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    return [yaml.safe_load(block) for block in blocks]


async def eventually(question, patience=PATIENCE):
    """The first true answer of a coroutine function."""
    async with asyncio.timeout(patience):
        while not (answer := await question()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return answer


class Home:
    def __init__(self, folder, session, token):
        self.folder, self.session, self.token = folder, session, token

    async def post(self, path, /, **fields):
        async with self.session.post(f"/api/{path}", json=fields) as reply:
            assert reply.ok, await reply.text()
            return await reply.json()

    async def command(self, name, **fields):
        """One of `core.Commands`."""
        return await self.post(f"test/{name}", **fields)

    async def act(self, action, **fields):
        await self.post(f"services/{action.replace('.', '/')}", **fields)

    async def state(self, entity_id):
        async with self.session.get(f"/api/states/{entity_id}") as reply:
            return await reply.json() if reply.ok else None

    async def available(self, entity_id):
        state = await self.state(entity_id)
        return state and state["state"] != "unavailable"

    async def becomes(self, entity_id, state):
        async def has():
            return (await self.state(entity_id) or {}).get("state") == state

        await eventually(has)

    async def notifications(self, title=""):
        """The messages of those whose title has these words, by id."""
        shown = await self.ask("persistent_notification/get")
        return {n["notification_id"]: n["message"] for n in shown if title in (n["title"] or "")}

    async def notification(self, title, patience=PATIENCE):
        return " ".join((await eventually(lambda: self.notifications(title), patience)).values())

    async def no_notification(self, title, patience=PATIENCE):
        async def is_gone():
            return not await self.notifications(title)

        await eventually(is_gone, patience)

    async def ask(self, kind, **fields):
        """A WebSocket command, as the frontend sends it."""
        async with self.session.ws_connect("/api/websocket") as socket:
            await socket.receive_json()
            await socket.send_json({"type": "auth", "access_token": self.token})
            await socket.receive_json()
            await socket.send_json({"id": 1, "type": kind, **fields})
            reply = await socket.receive_json()
        assert reply["success"], reply
        return reply["result"]

    async def add(self, domain, **answers):
        """Add an integration as a user does. Returns its entry's id."""
        flow = await self.command("start_flow", domain=domain, source="user")
        return await self.confirm(flow, **answers)

    async def add_broker(self, broker):
        certificates = {"set_client_cert": False, "set_ca_cert": "off"}
        return await self.add(
            "mqtt", broker="127.0.0.1", port=broker.port, other_settings=certificates
        )

    async def confirm(self, flow, **answers):
        outcome = await self.command("answer_flow", flow_id=flow["flow_id"], data=answers)
        assert outcome["type"] == "create_entry", outcome
        return outcome["entry_id"]

    async def entity(self, entry_id, domain):
        entities = await self.command("entities", entry_id=entry_id)
        [entity_id] = [name for name in entities if name.startswith(f"{domain}.")]
        return entity_id

    async def speech(self, entity_id, message, **fields):
        """What a speaker gets at the address that `tts.speak` would give it, if that works."""
        address = await self.post("tts_get_url", engine_id=entity_id, message=message, **fields)
        with suppress(aiohttp.ClientError):
            async with self.session.get(address["path"], raise_for_status=True) as reply:
                return await reply.read()
        return None
