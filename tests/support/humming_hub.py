"""A hub with every published model. Each is downloaded as it really is, and then hums."""

from contextlib import contextmanager
from unittest.mock import patch

from tests.support.hub import MockHub
from tests.support.tone import ToneModel
from wyoming_pockettts.engines.pocket.model import PocketModel
from wyoming_pockettts.engines.pocket.published import OPEN_REPO, releases


def _load(model, progress):
    model._files.fetch(progress)  # noqa: SLF001
    return ToneModel(model.name, voices=[preset.name for preset in model.presets()])


@contextmanager
def humming_hub():
    with patch.object(PocketModel, "load", _load), MockHub() as hub:
        for release in releases().values():
            hub.add(OPEN_REPO, {release.weights: release.name.encode()}, release.open)
            hub.add(OPEN_REPO, {release.tokenizer: b"{}"}, release.tokenizer_revision)
        yield hub
