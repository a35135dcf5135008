"""The broker's address and certificate, from the settings."""

import logging
import re
import ssl
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote

from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.network import join_address

# Not urlsplit: passwords are often pasted with their / ? # and @ unescaped.
_URL = re.compile(
    r"(?P<scheme>mqtts?)://(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>[\w-]{1,63}(?:\.[\w-]{1,63})*\.?))"
    r"(?::(?P<port>[0-9]{1,5}))?/?",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Broker:
    """Where to connect, and as whom. Its text has no credentials."""

    host: str
    port: int
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Blocks while it reads certificates. Raises SettingsError."""
        url = _URL.fullmatch(settings.mqtt.get_secret_value() if settings.mqtt else "")
        if not url or not 0 < int(url["port"] or 1) < 2**16:
            raise SettingsError(
                "The broker's address cannot be read.",
                "Write it as mqtt[s]://[USER:PASSWORD@]HOST[:PORT].",
                setting="mqtt",
            )
        secure = url["scheme"].lower() == "mqtts"
        if settings.mqtt_ca and not secure:
            raise SettingsError(
                "A certificate is given for a broker that has no TLS.",
                "Start the broker's address with mqtts://, or give no certificate.",
                setting="mqtt_ca",
            )
        try:
            tls = ssl.create_default_context(cafile=settings.mqtt_ca) if secure else None
        except OSError as error:
            raise SettingsError(
                f"Cannot use {settings.mqtt_ca} as the broker's certificate: {error.strerror}.",
                "Give one in PEM form.",
                setting="mqtt_ca",
            ) from error
        if tls and settings.mqtt_ca:
            # Python 3.13 began to demand extensions that home-made authorities rarely have.
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return cls(
            host=url["ipv6"] or url["host"],
            port=int(url["port"] or (8883 if secure else 1883)),
            username=unquote(url["user"]) if url["user"] else None,
            password=unquote(url["password"]) if url["password"] else None,
            tls=tls,
        )

    def client_arguments(self, version: str) -> dict[str, Any]:
        """What any aiomqtt client needs to connect."""
        from aiomqtt import ProtocolVersion

        return {
            "hostname": self.host,
            "port": self.port,
            "username": self.username,
            "password": self.password,
            "tls_context": self.tls,
            "protocol": ProtocolVersion.V5 if version == "5" else ProtocolVersion.V311,
            # We report failures ourselves, once each; this one has no parent to print through.
            "logger": logging.Logger("mqtt", logging.CRITICAL),  # noqa: LOG001
        }

    def __str__(self) -> str:
        return join_address(self.host, self.port)
