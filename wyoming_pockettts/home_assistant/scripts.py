"""Keeps our blueprints in Home Assistant, and makes the actions, such as Say, from them."""

import asyncio
import logging
from dataclasses import dataclass

from wyoming_pockettts.announce.names import fingerprint
from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.errors import ConflictError
from wyoming_pockettts.home_assistant.blueprint import Blueprint, Choices, inputs, last_step
from wyoming_pockettts.home_assistant.client import HomeAssistant, HomeAssistantError, Json
from wyoming_pockettts.home_assistant.notifications import Notification, Notifications, as_markdown
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.system.waits import Waits
from wyoming_pockettts.voices.catalog import VoiceCatalog

_LOGGER = logging.getLogger(__name__)

CHECK_SECONDS = 10.0
LOAD_SECONDS = 20.0
_LONGEST_WAIT_SECONDS = 600.0
_SCRIPTS = {name: f"pockettts_{name}" for name in ("say", "stop", "again", "ask")}
_RUNNING = (
    "{{ states.%s | selectattr('attributes.current', 'defined') "
    "| selectattr('attributes.current') | map(attribute='entity_id') | list | to_json }}"
)
_USABLE = (
    "{{ states.script | rejectattr('state', 'eq', 'unavailable') "
    "| map(attribute='entity_id') | list | to_json }}"
)
_OFFER = Notification(
    "Add the action Say to your automations",
    "Pocket TTS can announce in the rooms that you choose. Open its web page (in the add-on, "
    "**Open web UI**), go to **Settings > Home Assistant**, and press **Add the actions**.",
    edition="1",
)
_CHANGED = (
    "You have changed {path}, so Pocket TTS does not bring that up to date. It goes on working "
    "as it did. To get the present blueprint, open the menu of each script or automation that "
    "uses your copy, and choose **Edit in YAML**. Set its `path` to {ours}, and then "
    "delete your copy."
)


@dataclass(frozen=True)
class ScriptsState:
    """The actions that Home Assistant has, and those that are still to be made."""

    present: list[str]
    missing: list[str]


class Scripts:
    """`run` keeps the blueprints current. Only `make` writes to the user's scripts."""

    def __init__(
        self,
        ha: HomeAssistant,
        live: LiveSettings,
        voices: VoiceCatalog,
        chimes: Chimes,
        notifications: Notifications,
    ) -> None:
        self._ha, self._live, self._voices, self._chimes = ha, live, voices, chimes
        self._notifications = notifications
        self._paths: dict[str, str] = {}
        self._present: set[str] = set()
        self._edited: dict[str, set[str]] = {}  # The paths of edited copies, by domain.
        self._writing = asyncio.Lock()

    @property
    def state(self) -> ScriptsState:
        present = [f"script.{key}" for key in _SCRIPTS.values() if key in self._present]
        missing = [f"script.{key}" for key in _SCRIPTS.values() if key not in self._present]
        return ScriptsState(present, missing)

    async def run(self) -> None:
        undoings = [
            self._ha.on_event("service_registered", self._on_registered),
            self._ha.on_event("service_removed", self._on_removed),
            self._ha.on_connect(self._keep_current),
        ]
        try:
            await asyncio.Future()
        finally:
            for undo in undoings:
                undo()

    async def make(self) -> None:
        """Add the scripts that are missing. Raises HomeAssistantError or ConflictError."""
        async with self._writing:
            await self._find_scripts()
            if not self.state.missing:
                return
            await self._update(await self._choices())
            try:
                for name, key in _SCRIPTS.items():
                    await self._make(name, key)
                async with asyncio.timeout(LOAD_SECONDS):
                    while self.state.missing:  # noqa: ASYNC110 - it reloads after its answer
                        await asyncio.sleep(0.05)
            except TimeoutError:
                raise ConflictError(
                    "The scripts are in scripts.yaml, but Home Assistant has not loaded them.",
                    "Add the line `script: !include scripts.yaml` to its configuration.yaml, "
                    "and press again. If that line is there, its log has the cause.",
                ) from None

    async def _make(self, name: str, key: str) -> None:
        if key in self._present:
            return
        path = f"config/script/config/{key}"
        if await self._ha.rest("GET", path) is not None:  # It may be the user's own.
            await self._ha.call("script.reload", {}, lasts=LOAD_SECONDS)
            return
        alias = (await asyncio.to_thread(Blueprint.shipped, name)).metadata["name"]
        script = {"alias": alias, "use_blueprint": {"path": self._paths[name], "input": {}}}
        if await self._ha.rest("POST", path, script) is None:
            raise ConflictError(
                "This Home Assistant does not let scripts be edited.",
                "Add the line `config:` to its configuration.yaml, and restart it.",
            )

    async def _keep_current(self) -> None:
        asked, saved, waits = False, None, Waits(CHECK_SECONDS, _LONGEST_WAIT_SECONDS)
        while True:
            wait = CHECK_SECONDS
            wanted = await self._choices(), bool(self._live.current.mqtt)
            try:
                if wanted != saved or await self._lost_an_edited_copy():
                    async with self._writing:
                        if not asked:
                            await self._find_scripts()
                        asked = True
                        saved = wanted if await self._update(wanted[0]) else None
                self._notifications.show("scripts", None if self.state.present else _OFFER)
            except HomeAssistantError as error:  # It may still be starting.
                _LOGGER.debug("The blueprints must wait. %s", error)
                wait = waits.next()
            await asyncio.sleep(wait)

    async def _lost_an_edited_copy(self) -> bool:
        """Its notification ends with it, and Home Assistant has no event for that."""
        if self._notifications.is_shown("blueprints"):
            for domain, paths in self._edited.items():
                if paths - (await self._ha.command("blueprint/list", domain=domain)).keys():
                    return True
        return False

    async def _choices(self) -> Choices:
        voices = await self._voices.listing()
        return Choices(
            voices=tuple(sorted({voice.name for voice in voices}, key=str.casefold)),
            languages=tuple(sorted(self._voices.menu.languages)),
            chimes=tuple(await asyncio.to_thread(self._chimes.names)),
            expiry=self._live.current.announcement_expiry,
        )

    async def _update(self, choices: Choices) -> bool:
        """False if a copy is in use, and must be brought up to date later."""
        changed: dict[str, str] = {}
        by_domain: dict[str, set[str]] = {}
        done, releases = True, []
        for name in (*_SCRIPTS, "announce"):
            shipped = await asyncio.to_thread(Blueprint.shipped, name)
            wanted = await asyncio.to_thread(Blueprint.shipped, name, choices)
            ours = f"pockettts/{name}.yaml"
            copies, taken = await self._copies(shipped, ours)
            unchanged = [path for path, copy in copies.items() if copy.is_unchanged]
            for path in unchanged:
                if copies[path].fingerprint != wanted.fingerprint:
                    done &= await self._replace(path, copies[path], wanted)
            if edited := copies.keys() - unchanged:
                by_domain.setdefault(shipped.domain, set()).update(edited)
            # Without a broker, an automation that is made from announce.yaml would be silent.
            if not unchanged and (name != "announce" or self._live.current.mqtt or edited):
                if ours in taken:
                    ours = f"pockettts/{name}-{shipped.fingerprint}.yaml"
                if ours not in taken:
                    await self._save(ours, wanted)
            self._paths[name] = next(iter(unchanged), ours)
            changed |= dict.fromkeys(edited, self._paths[name])
            releases.append(shipped.fingerprint)
        self._edited = by_domain
        self._notifications.show("blueprints", _tell_of(changed, fingerprint(releases, changed)))
        return done

    async def _copies(self, shipped: Blueprint, ours: str) -> tuple[dict[str, Blueprint], set[str]]:
        """Home Assistant's copies of a blueprint by path, and all paths that are taken."""
        listed = await self._ha.command("blueprint/list", domain=shipped.domain)
        copies = {}
        for path, entry in sorted(listed.items()):
            metadata = entry.get("metadata")
            if metadata and (path == ours or metadata["name"] == shipped.metadata["name"]):
                answer = await self._ha.command(
                    "blueprint/substitute", domain=shipped.domain, path=path, input=inputs(metadata)
                )
                copies[path] = Blueprint(metadata, answer["substituted_config"])
        return copies, set(listed)

    async def _replace(self, path: str, copy: Blueprint, wanted: Blueprint) -> bool:
        """Home Assistant ends the runs of all that uses a blueprint when that is saved."""
        text = await asyncio.to_thread(wanted.text)
        template = {"template": _RUNNING % copy.domain}
        for entity_id in await self._ha.rest("POST", "template", template):
            running = await self._ha.command(f"{copy.domain}/config", entity_id=entity_id)
            if last_step(running["config"] or {}) == copy.last_step:
                return False
        source = {key: copy.metadata[key] for key in copy.metadata.keys() & {"source_url"}}
        await self._ha.command(
            "blueprint/save",
            domain=copy.domain,
            path=path,
            yaml=text,
            allow_override=True,
            **source,
        )
        _LOGGER.info("The blueprint %s in Home Assistant is now up to date", path)
        return True

    async def _save(self, path: str, wanted: Blueprint) -> None:
        text = await asyncio.to_thread(wanted.text)
        await self._ha.command("blueprint/save", domain=wanted.domain, path=path, yaml=text)

    async def _find_scripts(self) -> None:
        """An action is named by its script's key, which stays if the entity is renamed."""
        usable = await self._ha.rest("POST", "template", {"template": _USABLE})
        entries = await self._ha.command("config/entity_registry/get_entries", entity_ids=usable)
        self._present = {entry["unique_id"] for entry in entries.values() if entry}

    def _on_registered(self, action: Json) -> None:
        if action["domain"] == "script" and action["service"] in _SCRIPTS.values():
            self._present.add(action["service"])
            self._notifications.show("scripts", None)

    def _on_removed(self, action: Json) -> None:
        if action["domain"] == "script":
            self._present.discard(action["service"])


def _tell_of(changed: dict[str, str], edition: str) -> Notification | None:
    """`changed` gives the path of the present blueprint for each copy that the user has edited."""
    lines = [
        _CHANGED.format(path=as_markdown(path), ours=as_markdown(ours))
        for path, ours in sorted(changed.items())
    ]
    title = "A blueprint of Pocket TTS is not kept up to date"
    return Notification(title, "\n\n".join(lines), edition) if lines else None
