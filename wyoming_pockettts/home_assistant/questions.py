"""Asking on a satellite. Home Assistant does the listening, and matches the answer."""

from wyoming_pockettts.announce.events import Answer
from wyoming_pockettts.announce.targets.base import Playback
from wyoming_pockettts.home_assistant.client import HomeAssistant

# Home Assistant waits 15 s for speech, and then has to understand it.
LISTEN_SECONDS = 45.0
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
