"""A passage in each language: varied, and long enough to judge a voice by or to clone it from."""

from types import MappingProxyType

from wyoming_pockettts.system.languages import base_language

_PASSAGES = MappingProxyType(
    {
        "en": "Good morning. The rain should clear before noon, and the evening will be mild. "
        "Would you like to hear the news, or shall I just put on some quiet music?",
        "de": "Guten Morgen. Der Regen hört vor dem Mittag auf, und der Abend wird mild. "
        "Möchtest du die Nachrichten hören, oder soll ich einfach leise Musik spielen?",
        "fr": "Bonjour. La pluie devrait cesser avant midi, et la soirée sera douce. "
        "Voulez-vous écouter les nouvelles, ou préférez-vous un peu de musique calme ?",
        "es": "Buenos días. Dejará de llover antes del mediodía y la noche será templada. "
        "¿Quieres escuchar las noticias, o prefieres que ponga música tranquila?",
        "it": "Buongiorno. La pioggia dovrebbe cessare prima di mezzogiorno e la serata sarà mite. "
        "Vuoi ascoltare le notizie, o preferisci della musica tranquilla?",
        "pt": "Bom dia. A chuva deve parar antes do meio-dia, e a noite será amena. "
        "Quer ouvir as notícias, ou prefere um pouco de música tranquila?",
        "nl": "Goedemorgen. De regen houdt voor de middag op en de avond wordt zacht. "
        "Wil je het nieuws horen, of zal ik wat rustige muziek opzetten?",
    }
)


def sample_text(language: str) -> str:
    """The passage in that language, or else in English."""
    return _PASSAGES.get(base_language(language), _PASSAGES["en"])
