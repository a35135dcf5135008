"""The real Home Assistant, run by its own Python: `python core.py FOLDER`.

It prints a token once it runs, and stops at the end of its input. What its REST API cannot do is
under /api/test/.
"""

import asyncio
import hashlib
import logging
import runpy
import sys
import time
from pathlib import Path

from aiohttp import web
from homeassistant import auth, bootstrap, config, config_entries, core, core_config, loader, setup
from homeassistant.components import media_player, media_source, tts
from homeassistant.helpers import area_registry, device_registry, entity_registry, recorder
from homeassistant.helpers.aiohttp_client import async_get_clientsession
from homeassistant.helpers.http import HomeAssistantView
from homeassistant.helpers.service_info.hassio import HassioServiceInfo

DOMAINS = "homeassistant http auth api websocket_api media_source media_player wyoming zeroconf"
PLAYERS = runpy.run_path(Path(__file__).with_name("players.py"))  # No import finds it under -I.
Feature = media_player.MediaPlayerEntityFeature


class Player(media_player.MediaPlayerEntity):
    """Fetches what it is told to play, as a network speaker does, and keeps it in a file."""

    _attr_name, _attr_unique_id = "Hall", "hall"
    _attr_state = media_player.MediaPlayerState.IDLE
    _attr_supported_features = Feature.PLAY_MEDIA | Feature.MEDIA_ANNOUNCE

    async def async_play_media(self, media_type, media_id, **options):
        if media_source.is_media_source_id(media_id):
            media = await media_source.async_resolve_media(self.hass, media_id, self.entity_id)
            media_id = media_player.async_process_play_media_url(self.hass, media.url)
        async with async_get_clientsession(self.hass).get(media_id, raise_for_status=True) as reply:
            audio = await reply.read()
        file = self.hass.config.path(f"{hashlib.sha256(media_id.encode()).hexdigest()}.played")
        await self.hass.async_add_executor_job(_save, file, audio)
        announce = options.get("announce")
        self._attr_extra_state_attributes = {"url": media_id, "file": file, "announce": announce}
        self.async_write_ha_state()


class Commands(HomeAssistantView):
    url, name = "/api/test/{command}", "test"

    def __init__(self, hass):
        self.hass, self.flows = hass, hass.config_entries.flow
        self.notes, self.players, self.cleared = [], {}, 0

        @core.callback
        def count(event):
            self.cleared += (event.data["domain"], event.data["service"]) == ("tts", "clear_cache")

        hass.bus.async_listen("call_service", count)

    async def post(self, request, command):
        return web.json_response(await getattr(self, command)(**await request.json()))

    async def start_flow(self, domain, source, data=None):
        data = HassioServiceInfo(**data) if source == "hassio" else data
        return _outcome(await self.flows.async_init(domain, context={"source": source}, data=data))

    async def answer_flow(self, flow_id, data):
        outcome = _outcome(await self.flows.async_configure(flow_id, data))
        await self.hass.async_block_till_done()
        return outcome

    async def furnish(self, **which):
        """Add the speakers, rooms and sensors of players.py."""

        @core.callback
        def note(event):
            self.notes.append({"what": event.event_type, "at": time.time(), **event.data})

        self.hass.services.async_register(
            "cover", "close_cover", lambda call: self.notes.append({"what": "closed", **call.data})
        )
        for event_type in "pockettts_event", "pockettts_taken", "next_step":
            self.hass.bus.async_listen(event_type, note)
        self.players = await PLAYERS["furnish"](self.hass, self.notes, **which)

    async def reset(self, entity_id=None, **state):
        for name in [entity_id] if entity_id else self.players:
            self.players[name].reset(**state)
        self.notes.clear()

    async def tell(self, entity_id, method, **fields):
        """Call a method of a player, such as `misbehave`, `vanish` or `become`."""
        getattr(self.players[entity_id], method)(**fields)

    async def log(self):
        return self.notes

    async def clears(self, reset=False):
        """How often the speech cache was cleared."""
        self.cleared *= not reset
        return self.cleared

    async def listens(self, event_type):
        return self.hass.bus.async_listeners().get(event_type, 0)

    async def offers(self):
        return [
            {"flow_id": flow["flow_id"], "source": flow["context"]["source"]}
            for flow in self.flows.async_progress_by_handler("wyoming")
        ]

    async def entities(self, entry_id):
        registry = entity_registry.async_get(self.hass)
        devices = device_registry.async_get(self.hass)
        return {
            entity.entity_id: entity.device_id and devices.async_get(entity.device_id).name
            for entity in entity_registry.async_entries_for_config_entry(registry, entry_id)
        }

    async def remove_entry(self, entry_id):
        await self.hass.config_entries.async_remove(entry_id)

    async def poll(self, entry_id):
        """What it does by itself every 30 s."""
        entry = self.hass.config_entries.async_get_entry(entry_id)
        await entry.runtime_data.coordinator.async_refresh()

    async def reply(self, satellite, engine, text):
        """The last stage of a voice pipeline: a reply is streamed to a Wyoming satellite."""

        async def pieces():
            yield text

        entity = self.hass.data["assist_satellite"].get_entity(satellite)
        stream = tts.async_create_stream(self.hass, engine, "en", entity.tts_options)
        stream.async_set_message_stream(pieces())
        await entity._stream_tts(stream)  # noqa: SLF001

    async def stream(self, entity_id, first, rest):
        """Holds `rest` back until there is audio. Returns the bytes before it, and in all."""
        heard, size, early = asyncio.Event(), 0, 0

        async def text():
            nonlocal early
            yield first
            await heard.wait()
            early = size
            yield rest

        stream = tts.async_create_stream(self.hass, entity_id, "en", {"preferred_format": "wav"})
        stream.async_set_message_stream(text())
        async for chunk in stream.async_stream_result():
            size += len(chunk)
            if size > 10_000:
                heard.set()
        return early, size


def _outcome(result):
    entry = result.get("result")
    fields = {key: result.get(key) for key in ("type", "flow_id", "reason", "errors", "title")}
    return fields | {"entry_id": entry and entry.entry_id}


def _save(path, content):
    with open(path, "wb") as file:  # noqa: PTH123
        file.write(content)


async def main(folder):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await loader.async_get_custom_components(hass)
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    await core_config.async_process_ha_core_config(hass, {"internal_url": "http://127.0.0.1:8123"})
    hass.config.media_dirs = {"local": hass.config.path("media")}  # In a container, it is /media.
    configuration = await config.async_hass_config_yaml(hass)
    for domain in (*DOMAINS.split(), "persistent_notification", "script", "automation", "config"):
        assert await setup.async_setup_component(hass, domain, configuration), domain
    if "history" in configuration:
        recorder.async_initialize_recorder(hass)
        assert await setup.async_setup_component(hass, "history", configuration)
    hass.http.register_view(Commands(hass))
    await hass.data[media_player.DATA_COMPONENT].async_add_entities([Player()])
    area = area_registry.async_get(hass).async_get_or_create("Ground floor")
    entity_registry.async_get(hass).async_update_entity("media_player.hall", area_id=area.id)
    await hass.async_start()
    user = await hass.auth.async_create_system_user("test", group_ids=["system-admin"])
    token = hass.auth.async_create_access_token(await hass.auth.async_create_refresh_token(user))
    print(token, flush=True)  # noqa: T201
    await asyncio.to_thread(sys.stdin.read)
    await hass.async_stop()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    asyncio.run(main(sys.argv[1]))
