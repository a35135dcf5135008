"""Settings of the HTTP server."""

import ipaddress
import re

from pydantic import Field, SecretStr, field_validator

from wyoming_pockettts.settings.base import SettingsGroup, Switchable
from wyoming_pockettts.system.network import split_address

DEFAULT_HTTP_ADDRESS = "127.0.0.1:10201"
_HOST_NAME = r"[a-z0-9_.-]+"


class HttpSettings(SettingsGroup):
    """HTTP."""

    http: Switchable = Field(
        default=True,
        description="Serve the HTTP API and the web page, optionally at this HOST:PORT. "
        f"Default: {DEFAULT_HTTP_ADDRESS}.",
    )
    api_key: SecretStr | None = Field(
        default=None,
        description="The key that HTTP clients must send. Needed on any address but loopback.",
    )
    http_without_key: bool = Field(
        default=False,
        description="Serve HTTP beyond loopback with no key: whoever reaches the port may use it.",
    )
    http_host: tuple[str, ...] = Field(
        default=(),
        description="A name by which clients without a key reach the server, or * for any. "
        "IP addresses and this machine's own name always work.",
    )
    http_allow: tuple[str, ...] = Field(
        default=(),
        description="An address or network, such as 192.168.1.0/24, that may connect over HTTP. "
        "Default: any.",
    )
    http_trust: tuple[str, ...] = Field(
        default=(),
        description="An address or network that needs no key, such as a proxy that has checked a "
        "login. Default: none.",
    )
    cors_origin: tuple[str, ...] = Field(
        default=(),
        description="A web site, such as https://chat.example.org, whose pages may call the API, "
        "or * for any. Default: none.",
    )
    max_waiting_jobs: int = Field(default=32, ge=1, description="Jobs running or waiting.")
    max_jobs_mb: int = Field(
        default=1024, ge=1, description="The audio of finished jobs, in MiB. The oldest go first."
    )
    max_job_hours: float = Field(default=24.0, gt=0, description="Hours to keep a finished job.")

    @property
    def http_address(self) -> tuple[str, int]:
        return split_address(self.http if isinstance(self.http, str) else DEFAULT_HTTP_ADDRESS)

    @field_validator("http")
    @classmethod
    def _check_http(cls, http: bool | str) -> bool | str:  # noqa: FBT001
        if isinstance(http, str):
            split_address(http)
        return http

    @field_validator("api_key")
    @classmethod
    def _check_api_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None or not key.get_secret_value():
            return None  # A blank variable or form field means that there is none.
        if not re.fullmatch(r"[!-~]+", key.get_secret_value()):
            raise ValueError("use ASCII letters, digits and punctuation, without spaces")
        return key

    @field_validator("http_host")
    @classmethod
    def _check_http_host(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        for host in hosts:
            if not re.fullmatch(rf"\*|{_HOST_NAME}", host.lower()):
                raise ValueError(f"{host!r} is not a name such as tts.lan, without scheme or port")
        return tuple(host.lower().rstrip(".") for host in hosts)

    @field_validator("http_allow", "http_trust")
    @classmethod
    def _check_networks(cls, networks: tuple[str, ...]) -> tuple[str, ...]:
        for network in networks:
            ipaddress.ip_network(network, strict=False)
        return networks

    @field_validator("cors_origin")
    @classmethod
    def _check_cors_origin(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        origins = tuple(origin.lower().rstrip("/") for origin in origins)
        site = rf"[a-z][a-z0-9+.-]*://({_HOST_NAME}|\[[0-9a-f:]+\])(:\d+)?"
        for origin in origins:
            if not re.fullmatch(rf"\*|{site}", origin):
                raise ValueError(f"{origin!r} is not a site such as https://chat.example.org")
        return origins
