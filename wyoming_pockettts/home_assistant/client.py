"""The one connection to Home Assistant: a WebSocket that is kept open, and its REST API."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Literal, Self

import aiohttp
from pydantic import SecretStr

from wyoming_pockettts.announce.names import printable
from wyoming_pockettts.announce.targets.base import describe_error
from wyoming_pockettts.errors import PocketTTSError
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.system.network import join_address
from wyoming_pockettts.system.waits import Waits

_LOGGER = logging.getLogger(__name__)
RECONNECT_SECONDS = 3.0  # At most. An event that is fired while we are away is lost.
TOKEN_RETRY_SECONDS = 5.0  # Home Assistant may ban an address that keeps trying a wrong token.
_HEARTBEAT_SECONDS = 30.0
_MAX_REPLY_BYTES = 64 * 2**20
_LARGE_REPLY_BYTES = 2**16

Json = Mapping[str, Any]
Undo = Callable[[], None]


class HomeAssistantError(PocketTTSError):
    """Home Assistant did not do what it was asked."""

    code = "home_assistant_failed"


class UnreachableError(HomeAssistantError):
    """It does not answer, as while it restarts."""


class OverdueError(HomeAssistantError):
    """It has not answered a command in time, which may still be running there."""


class TokenError(HomeAssistantError):
    """It does not accept our token."""

    def __init__(self) -> None:
        super().__init__(
            "Home Assistant refused the token.",
            "Give a long-lived access token of an administrator.",
            setting="ha_token",
        )


class RefusedError(HomeAssistantError):
    """It answered with an error. `reason` is its code for that, or the HTTP status."""

    def __init__(self, task: str, reason: str, message: str = "") -> None:
        words = printable(message).rstrip(". ") or reason
        super().__init__(f"Home Assistant could not {task}: {words}.", "Its log may say more.")
        self.reason, self.wordless = reason, not message


_NOT_ADMIN = HomeAssistantError(
    "Home Assistant lets only administrators follow events, so pockettts_say does nothing.",
    "Give an administrator's token.",
    setting="ha_token",
)


@dataclass(frozen=True)
class ConnectionStatus:
    """`off` means that no access is set. With `not_admin`, speakers work but events do not."""

    state: Literal["off", "connecting", "connected", "unreachable", "token_refused", "not_admin"]
    problem: str | None = None


@dataclass(eq=False)
class _Subscription:
    message: Json
    callback: Callable[[Json], object]
    number: int = 0  # The id that its events carry on the present socket.


class HomeAssistant:
    """Reconnects by itself, and reports its own problem. A call never waits for it to come back.

    Every coroutine raises HomeAssistantError.
    """

    def __init__(self, url: str, token: SecretStr, timeout: float, problems: Problems) -> None:
        self.connected = asyncio.Event()
        self.config: Json = {}  # Its time zone, language and version.
        self.error: HomeAssistantError | None = None
        self._url, self._token, self._timeout, self._problems = url, token, timeout, problems
        self._settled = asyncio.Event()  # Clear while an attempt to connect is to be waited for.
        self._retry = asyncio.Event()
        self._failed_at = 0.0
        self._number = 0
        self._outbox: asyncio.Queue[Json] | None = None
        self._answers: dict[int, asyncio.Future[Json | None]] = {}
        self._subscriptions: list[_Subscription] = []
        self._on_connect: list[Callable[[], Awaitable[object]]] = []
        self._jobs: set[asyncio.Task[None]] = set()
        self.on_event("core_config_updated", lambda _: self._start(self._read_config))

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {self._token.get_secret_value()}"},
            timeout=aiohttp.ClientTimeout(),
            # A connection that is kept may be closed just as it is used again.
            connector=aiohttp.TCPConnector(force_close=True),
        )
        self._task = asyncio.create_task(self._stay_connected(), name="Home Assistant")
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task, *self._jobs], timeout=0.3)
        await self._session.close()

    def status(self) -> ConnectionStatus:
        if self.error is None:
            return ConnectionStatus("connected" if self.connected.is_set() else "connecting")
        if self.error is _NOT_ADMIN:
            return ConnectionStatus("not_admin", str(self.error))
        refused = isinstance(self.error, TokenError)
        return ConnectionStatus("token_refused" if refused else "unreachable", str(self.error))

    async def command(self, kind: str, /, **fields: Any) -> Any:
        """The result of a WebSocket command."""
        await self._await_connection()
        return await self._ask({"type": kind, **fields}, f"run {kind}", self._timeout)

    async def call(
        self, action: str, fields: Json | None = None, *, lasts: float = 0, response: bool = False
    ) -> Any:
        """Run an action such as `media_player.play_media`, which may take `lasts` seconds.

        It goes on in Home Assistant even if we stop waiting.
        """
        await self._await_connection()
        domain, _, service = action.partition(".")
        data = dict(fields or {})
        message = {"type": "call_service", "domain": domain, "service": service}
        task = f"run {action}" + (f" on {data['entity_id']}" if "entity_id" in data else "")
        result = await self._ask(
            {**message, "service_data": data, "return_response": response},
            task,
            self._timeout + lasts,
        )
        return result["response"] if response else None

    async def rest(
        self,
        method: str,
        path: str,
        json: object = None,
        *,
        thin_out: Callable[[dict[str, Any]], object] | None = None,
    ) -> Any:
        """The answer at a path under /api/, or None for a 404. `thin_out` gets each JSON object."""
        async with self._request(method, f"/api/{path}", json) as answer:
            if answer.status == HTTPStatus.NOT_FOUND:
                return None
            _check(answer, f"answer {method} {path}")
            return await _parse(await answer.text(), thin_out)

    async def state(self, entity_id: str) -> Json | None:
        state: Json | None = await self.rest("GET", f"states/{entity_id}")
        return state

    async def download(self, path: str, max_bytes: int) -> bytes:
        """A file of Home Assistant's own, by a path that it has signed. No token is sent."""
        origin, proxied = self._url, self._url.endswith("/core")
        if proxied:  # The Supervisor passes on only /api/, but tells where Home Assistant listens.
            async with self._request("GET", "/info", None) as answer:
                _check(answer, "tell its address")
                core = (await answer.json())["data"]
                scheme = "https" if core["ssl"] else "http"
                origin = f"{scheme}://{join_address(core['ip_address'], core['port'])}"
        async with (
            self._translating(self._timeout),
            aiohttp.ClientSession() as session,
            # That address is inside this machine, and no certificate names it.
            session.get(
                f"{origin}/{path.lstrip('/')}", allow_redirects=False, ssl=not proxied
            ) as answer,
        ):
            _check(answer, "give the file")
            content = bytearray()
            async for block in answer.content.iter_any():
                content += block
                if len(content) > max_bytes:
                    raise HomeAssistantError(
                        f"The file is larger than {max_bytes:,} bytes.", "Choose a smaller one."
                    )
            return bytes(content)

    def subscribe(self, callback: Callable[[Json], object], kind: str, /, **fields: Any) -> Undo:
        """Hand over each event of a subscribing command, on this socket and all later ones."""
        subscription = _Subscription({"type": kind, **fields}, callback)
        self._subscriptions.append(subscription)
        subscription.number = self._send(subscription.message)

        def undo() -> None:
            if subscription in self._subscriptions:
                self._subscriptions.remove(subscription)
                self._send({"type": "unsubscribe_events", "subscription": subscription.number})

        return undo

    def on_event(self, event_type: str, callback: Callable[[Json], object]) -> Undo:
        """Hand over the data of each such event."""
        return self.subscribe(
            lambda event: callback(event["data"]), "subscribe_events", event_type=event_type
        )

    def on_connect(self, job: Callable[[], Awaitable[object]]) -> Undo:
        """Run `job` after each connect, and now if we are connected. A lost link cancels it."""
        self._on_connect.append(job)
        if self.connected.is_set():
            self._start(job)
        return lambda: self._on_connect.remove(job)

    async def _stay_connected(self) -> None:
        clock = asyncio.get_running_loop().time
        waits = Waits(RECONNECT_SECONDS / 16, RECONNECT_SECONDS)
        while True:
            began = clock()
            try:
                await self._converse()
            except HomeAssistantError as error:
                if self.connected.is_set():  # The next attempt tells whether anything is wrong.
                    self._settled.clear()
                else:
                    self._failed_at = clock()
                    self._note(error)
                    self._settled.set()
            finally:
                self._hang_up()
            if clock() - began > _HEARTBEAT_SECONDS:
                waits.reset()
            if isinstance(self.error, TokenError):
                self._retry.clear()
                await self._retry.wait()
            else:
                await asyncio.sleep(waits.next())

    async def _converse(self) -> None:
        async with self._translating(self._timeout):
            socket = await self._session.ws_connect(
                f"{self._url}/api/websocket",
                max_msg_size=_MAX_REPLY_BYTES,
                heartbeat=_HEARTBEAT_SECONDS,
            )
        tasks = []
        try:
            async with self._translating(self._timeout):
                await _receive(socket)
                token = self._token.get_secret_value()
                await socket.send_json({"type": "auth", "access_token": token})
                if (await _receive(socket))["type"] != "auth_ok":
                    raise TokenError
            self._outbox = asyncio.Queue()
            self.error = None
            for subscription in self._subscriptions:
                subscription.number = self._send(subscription.message)
            jobs = self._read(socket), self._write(socket, self._outbox), self._greet()
            tasks = [asyncio.create_task(job, name="Home Assistant") for job in jobs]
            async with self._translating(None):
                await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            with suppress(OSError, aiohttp.ClientError):
                async with asyncio.timeout(0.2):
                    await socket.close()

    async def _greet(self) -> None:
        """Commands are taken in order, so the subscriptions stand once this one is answered."""
        await self._read_config()
        self._note(self.error)
        self.connected.set()
        self._settled.set()
        for job in self._on_connect:
            self._start(job)

    async def _read_config(self) -> None:
        self.config = await self._ask({"type": "get_config"}, "give its settings", self._timeout)

    async def _write(
        self, socket: aiohttp.ClientWebSocketResponse, outbox: asyncio.Queue[Json]
    ) -> None:
        while True:
            await socket.send_json(await outbox.get())

    async def _read(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        while True:
            reply = await _receive(socket)
            if (answer := self._answers.get(reply["id"])) and not answer.done():
                answer.set_result(reply)
            for subscription in [s for s in self._subscriptions if s.number == reply["id"]]:
                if reply["type"] == "event":
                    try:
                        subscription.callback(reply["event"])
                    except Exception:
                        _LOGGER.exception("An event of Home Assistant could not be handled")
                elif not reply["success"] and reply["error"]["code"] == "unauthorized":
                    self._note(_NOT_ADMIN)
                elif not reply["success"]:
                    _LOGGER.warning("%s", _refusal("start a subscription", reply))

    def _hang_up(self) -> None:
        self.connected.clear()
        self._outbox = None
        for job in self._jobs:
            job.cancel()
        for answer in self._answers.values():
            if not answer.done():
                answer.set_result(None)

    def _note(self, error: HomeAssistantError | None) -> None:
        self.error = error
        if error:
            self._problems.report("home_assistant", error)
        else:
            self._problems.clear("home_assistant")

    def _start(self, job: Callable[[], Awaitable[object]]) -> None:
        async def run() -> None:
            try:
                await job()
            except HomeAssistantError as error:
                _LOGGER.warning("%s", error)
            except Exception:
                _LOGGER.exception("Work for Home Assistant failed unexpectedly")

        task = asyncio.create_task(run(), name="work for Home Assistant")
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)

    def _send(self, message: Json) -> int:
        """Return the id that its answers will carry. With no socket, nothing is sent."""
        self._number += 1
        if self._outbox:
            self._outbox.put_nowait({**message, "id": self._number})
        return self._number

    async def _ask(self, message: Json, task: str, seconds: float) -> Any:
        number = self._send(message)
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(seconds):
                reply = await answer
        except TimeoutError:
            raise OverdueError(
                f"Home Assistant did not {task} within {seconds:.0f} seconds."
            ) from None
        finally:
            del self._answers[number]
        if reply is None:
            raise self._unreachable("it closed the connection")
        if not reply["success"]:
            raise _refusal(task, reply)
        return reply["result"]

    async def _await_connection(self) -> None:
        waited = asyncio.get_running_loop().time() - self._failed_at
        if isinstance(self.error, TokenError) and waited > TOKEN_RETRY_SECONDS:
            self._settled.clear()
            self._retry.set()
        async with self._translating(self._timeout):
            await self._settled.wait()
        if not self.connected.is_set():
            if isinstance(error := self.error, TokenError):
                raise TokenError
            error = error or self._unreachable("it closed the connection")
            raise UnreachableError(error.cause, error.cure, setting=error.setting)

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: object
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        await self._await_connection()
        async with (
            self._translating(self._timeout),
            self._session.request(
                method, f"{self._url}{path}", json=body, allow_redirects=False
            ) as answer,
        ):
            yield answer

    @asynccontextmanager
    async def _translating(self, seconds: float | None) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except (OSError, aiohttp.ClientConnectionError) as error:
            raise self._unreachable(describe_error(error)) from error
        except (aiohttp.ClientError, ValueError, KeyError, TypeError, AttributeError):
            # The error's own text may quote the request, token and all.
            raise UnreachableError(
                f"{self._url} does not answer as Home Assistant does.",
                "If it is starting, wait. Otherwise check its address.",
                setting="ha_url",
            ) from None

    def _unreachable(self, why: str) -> UnreachableError:
        return UnreachableError(
            f"Home Assistant at {self._url} cannot be reached: {why}.",
            "Check that it runs at that address.",
            setting="ha_url",
        )


def status_of(ha: HomeAssistant | None) -> ConnectionStatus:
    """Also for a server that has no access."""
    return ha.status() if ha else ConnectionStatus("off")


async def _receive(socket: aiohttp.ClientWebSocketResponse) -> Any:
    message = await socket.receive()
    if message.type is not aiohttp.WSMsgType.TEXT:
        raise ConnectionError("it closed the connection")
    return await _parse(message.data, None)


async def _parse(text: str, thin_out: Callable[[dict[str, Any]], object] | None) -> Any:
    if len(text) < _LARGE_REPLY_BYTES:
        return json.loads(text, object_hook=thin_out)
    # Without a hook in Python, the parser would hold the interpreter until it is done.
    return await asyncio.to_thread(json.loads, text, object_hook=thin_out or (lambda item: item))


def _refusal(task: str, reply: Json) -> RefusedError:
    return RefusedError(task, str(reply["error"]["code"]), str(reply["error"].get("message", "")))


def _check(answer: aiohttp.ClientResponse, task: str) -> None:
    # A proxy, such as the Supervisor, answers 502 to 504 for one that is down.
    if answer.status >= HTTPStatus.BAD_GATEWAY:
        raise UnreachableError(f"Home Assistant is down or starting (HTTP {answer.status}).")
    if answer.status >= HTTPStatus.MULTIPLE_CHOICES:
        raise RefusedError(task, str(answer.status), f"HTTP {answer.status}")
