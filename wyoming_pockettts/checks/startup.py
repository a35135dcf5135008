"""Whether a server could start with some settings, found without starting one."""

from collections.abc import Iterator

from wyoming_pockettts.announce.addresses import check_targets
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.errors import ModelError, SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.broker import Broker
from wyoming_pockettts.system.files import check_writable, read_user_text
from wyoming_pockettts.system.network import is_loopback


def refusals(settings: Settings) -> Iterator[tuple[str, SettingsError]]:
    """What is wrong, by subject: `serve` stops at the first, and `doctor` lists them all.

    The models and the ports are not among them, as both commands go on to open those.
    It blocks, but uses no network.
    """
    for subject, wanted, check in (
        ("data folder", True, lambda: check_writable(settings.data_dir, "data_dir")),
        ("phrases", settings.cache, lambda: _check_phrases(settings)),
        ("ports", settings.http, lambda: check_http_access(settings)),
        ("targets", True, lambda: check_targets(settings)),
        ("broker", settings.mqtt, lambda: Broker.from_settings(settings)),
    ):
        try:
            if wanted:
                check()
        except SettingsError as error:
            yield subject, error


def check_settings(settings: Settings) -> Iterator[SettingsError]:
    """The refusals, and each model that names nothing. Blocks."""
    yield from (error for _, error in refusals(settings))
    for reference in (*settings.model, *settings.extra_model):
        try:
            find_model(reference, settings)
        except (ModelError, SettingsError) as error:
            yield SettingsError(error.cause, error.cure, setting=error.setting)


def check_http_access(settings: Settings) -> None:
    """Raises SettingsError if HTTP would be open to the network by mistake."""
    host, _ = settings.http_address
    if not (settings.api_key or settings.http_without_key or is_loopback(host)):
        # The add-on decides these settings itself, so only a command line meets this.
        raise SettingsError(
            f"Other machines can reach HTTP on {host}.",
            "Set --api-key, or let them all in with --http-without-key.",
        )


def _check_phrases(settings: Settings) -> None:
    try:
        if settings.cache_phrases:
            read_user_text(settings.cache_phrases)
    except SettingsError as error:
        raise SettingsError(error.cause, error.cure, setting="cache_phrases") from error
