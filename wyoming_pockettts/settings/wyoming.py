"""Settings of the Wyoming server."""

from pydantic import Field, field_validator

from wyoming_pockettts.settings.base import SettingsGroup, Switchable
from wyoming_pockettts.system.network import is_loopback, split_address


class WyomingSettings(SettingsGroup):
    """Wyoming."""

    uri: str = Field(
        default="tcp://0.0.0.0:10200",
        description="Where to listen: tcp://HOST:PORT, unix://PATH or stdio://. "
        "tcp://[::]:PORT serves IPv4 and IPv6.",
    )
    zeroconf: Switchable | None = Field(
        default=None,
        description="Announce the server on the network, optionally by this name. "
        "Default: on, unless the address is loopback.",
    )
    streaming: bool = Field(default=True, description="Offer to take text while it is written.")
    samples_per_chunk: int = Field(
        default=8192, ge=1, le=2**18, description="The most samples in one audio event."
    )

    def wants_discovery(self, host: str) -> bool:
        """Whether a server bound to `host` is to be announced."""
        return not is_loopback(host) if self.zeroconf is None else bool(self.zeroconf)

    @field_validator("uri")
    @classmethod
    def _check_uri(cls, uri: str) -> str:
        scheme, _, rest = uri.partition("://")
        if scheme == "tcp":
            split_address(rest)
        elif not (uri == "stdio://" or (scheme == "unix" and rest)):
            raise ValueError("use tcp://HOST:PORT, unix://PATH or stdio://")
        return uri
