"""What all groups of settings share."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from wyoming_pockettts.system.files import expand_home

# `--name [VALUE]` and `--no-name`: on with its default, on with a value, or off.
Switchable = Annotated[bool | str, Field(union_mode="left_to_right")]
UserPath = Annotated[Path, AfterValidator(expand_home)]


class SettingsGroup(BaseModel):
    """Each field is a flag, a `POCKETTTS_*` variable and a key of the TOML file.

    A field's description is its help text and its line in the manual. A tuple field is a
    repeatable flag, and a dict field a repeatable `NAME=VALUE` flag.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=(), defer_build=True
    )
