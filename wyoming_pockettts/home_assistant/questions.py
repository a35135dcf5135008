"""Asking on a satellite. Home Assistant does the listening, and matches the answer."""

import logging

from wyoming_pockettts.announce.events import Answer
from wyoming_pockettts.announce.targets.base import Playback
from wyoming_pockettts.home_assistant.client import HomeAssistant, HomeAssistantError
from wyoming_pockettts.home_assistant.entity import Entity

_LOGGER = logging.getLogger(__name__)
# Home Assistant waits 15 s for speech, and then has to understand it.
LISTEN_SECONDS = 45.0
HANG_SECONDS = 10.0  # A satellite should begin to listen as soon as its question has ended.
_LONGEST_ANNOUNCEMENT_SECONDS = 300.0  # Home Assistant's ESPHome integration gives one up then.
# All languages at once, as a satellite's own need not be that of the question or of the house.
_YES_OR_NO = {
    "yes": [
        "(yes|yeah|yep|sure|ok|okay) [please|thanks|thank you|do it|go ahead]",
        "please do|do it|go ahead|of course",
        "ja [bitte|gern|gerne|graag|danke]",
        "(oui|ouais|d'accord) [merci|s'il te plaît|s'il vous plaît]",
        "(sí|sì|si|sim|claro|vale|certo|va bene) [por favor|per favore|gracias|grazie]",
    ],
    "no": [
        "(no|nope) [thanks|thank you|gracias|grazie]",
        "[no] (not now|don't|do not|leave it)",
        "(nein|nee) [danke|bedankt|dank je]",
        "non [merci]",
        "não [obrigado|obrigada]",
    ],
}


async def ask(
    ha: HomeAssistant, entity_id: str, playback: Playback, url: str, seconds: float
) -> Answer:
    """Raises HomeAssistantError, which is also how Home Assistant tells of silence."""
    given = playback.audio.message.answers
    answers = [(each.id, each.sentences) for each in given] if given else _YES_OR_NO.items()
    fields = {
        "entity_id": entity_id,
        "question": playback.text,
        "question_media_id": url,
        "preannounce": False,
        "answers": [{"id": key, "sentences": each} for key, each in answers],
    }
    reply = await ha.call(
        "assist_satellite.ask_question", fields, lasts=seconds + LISTEN_SECONDS, response=True
    )
    return Answer(reply["id"], reply["sentence"], reply.get("slots") or {})


def hangs(satellite: Entity, *, urgent: bool) -> bool:
    """Whether one that refuses as busy is taken to be in a question for which it never listened.

    ESPHome's is idle then. Another is still responding, just as in a long announcement, which
    only an alarm may cut.
    """
    surely = urgent or satellite.state == "idle"
    patience = HANG_SECONDS if surely else _LONGEST_ANNOUNCEMENT_SECONDS
    return satellite.listens and satellite.unchanged_for >= patience


async def free(ha: HomeAssistant, entity_id: str) -> None:
    """Have Home Assistant make a satellite's entity anew, as it does when the device reconnects.

    `ask_question` waits without limit, and no caller of the API can cancel it. Until it ends, the
    entity refuses every announcement, and takes the next voice command for the answer.
    """
    _LOGGER.warning("%s does not end a question or announcement, so it is reloaded", entity_id)
    try:
        entry = await ha.command("config/entity_registry/get", entity_id=entity_id)
        await ha.call("homeassistant.reload_config_entry", {"entry_id": entry["config_entry_id"]})
    except HomeAssistantError as error:
        _LOGGER.warning("%s", error)
