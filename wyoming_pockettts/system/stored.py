"""The JSON files that the server keeps, each of which names its version."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.system.files import write_atomically

Content = TypeVar("Content")
Fields = dict[str, Any]


class DamagedError(SettingsError):
    """No release could read this file."""


class NewerError(SettingsError):
    """A later release wrote this file."""


@dataclass(frozen=True)
class StoredFile:
    """A JSON object with a `version`, from 1 up to ours. Every method blocks.

    What users made is never lost to a write: a later release's file is not replaced, and a
    damaged one is kept beside the new. A `disposable` file can be made again, so one that cannot
    be read counts as absent, and writing it does not wait for the disk.
    """

    path: Path
    version: int = 1
    disposable: bool = False

    def read(self, parse: Callable[[Fields], Content]) -> Content | None:
        """What `parse` makes of the fields, `version` among them, or None if there is no file.

        `parse` need not check the form: its ValueError, LookupError or TypeError is damage.
        Raises DamagedError, NewerError, or SettingsError if the file cannot be opened.
        """
        try:
            return self.parse(self.path.read_bytes(), parse)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, SettingsError) as error:
            if self.disposable:
                return None
            if isinstance(error, SettingsError):
                raise
            raise SettingsError(
                f"Cannot read {self.path}: {error.strerror}.", "Make it a readable file."
            ) from error

    def parse(self, content: bytes, parse: Callable[[Fields], Content]) -> Content:
        """As `read`, for a copy that came from elsewhere, such as a backup."""
        try:
            fields = json.loads(content)
            if fields["version"] > self.version:
                raise NewerError(
                    f"{self.path} was written by a later release.", "Upgrade this program."
                )
            return parse(fields)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise DamagedError(f"{self.path} is damaged.") from None

    def format(self, fields: Mapping[str, Any]) -> bytes:
        """The file's content."""
        return json.dumps({"version": self.version, **fields}, indent=1).encode()

    def write(self, fields: Mapping[str, Any], parse: Callable[[Fields], object] = dict) -> None:
        """Raises OSError, or SettingsError for a file that must not be replaced.

        `parse` tells whether the present file is damaged.
        """
        try:
            self.read(parse)
        except DamagedError:
            self.set_aside()
        write_atomically(self.path, self.format(fields), durable=not self.disposable)

    def set_aside(self) -> None:
        """Keep a damaged file where it is no longer read."""
        self.path.replace(self.path.with_name(f"{self.path.name}.damaged"))
