"""Builds a model's folder: its two networks as they run best here, and what was found."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from wyoming_pockettts.engines.base import FRAME_SECONDS
from wyoming_pockettts.engines.pocket.arrays import Floats
from wyoming_pockettts.engines.pocket.build import ladder
from wyoming_pockettts.engines.pocket.build.backbone import cache_shape, input_rows, voice_signature
from wyoming_pockettts.engines.pocket.build.selfcheck import CheckSentence
from wyoming_pockettts.engines.pocket.build.trials import (
    BackboneTrials,
    DecoderTrials,
    Source,
    Trials,
)
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.engines.pocket.manifest import (
    ROWS_FILE,
    Manifest,
    PartVerdict,
    Verdict,
    checksums,
)
from wyoming_pockettts.engines.pocket.native.library import kernel
from wyoming_pockettts.engines.pocket.networks import open_backbone
from wyoming_pockettts.engines.pocket.voice_state import VoiceState, check_state
from wyoming_pockettts.errors import VoiceError

# What further cores are taken to add. On a small board they mostly wait for memory.
_GAIN_OF_SEVERAL_CORES = 1.6


@dataclass(kw_only=True)
class Assembly:
    """`tokens` and `voice` are a sentence and a voice state to check and time with."""

    description: Description
    weights: Path
    out: Path
    precision: str
    features: list[str]
    threads: int
    tokens: list[int]
    voice: Path | None = None

    def build(self) -> None:
        weights = Weights(self.weights)
        shape = cache_shape(weights, self.description)
        sentence = CheckSentence(
            description=self.description,
            voice=self._voice_state(shape),
            text_rows=self._write_rows(weights),
        )
        parts: dict[str, PartVerdict] = {}
        files, seconds = [], 0.0
        with tempfile.TemporaryDirectory(dir=self.out) as scratch:
            source = Source(
                weights=weights,
                description=self.description,
                features=self.features,
                kernel=kernel(),
                scratch=Path(scratch),
            )
            first = BackboneTrials(source, sentence)
            for trials in (first, DecoderTrials(source, first)):
                choice = self._choose(trials)
                parts |= choice.verdicts()
                seconds += trials.seconds_per_frame([choice.candidate])[0]
                files.append((path := trials.write(choice.candidate)).name)
                for file in path.parent.iterdir():
                    file.rename(self.out / file.name)
        backbone = open_backbone(self.out / files[0], self.threads)
        gain = _GAIN_OF_SEVERAL_CORES if self.threads > 1 else 1
        Manifest(
            verdict=Verdict(parts, round(gain * FRAME_SECONDS / seconds, 2)),
            backbone_file=files[0],
            decoder_file=files[1],
            most_pieces=backbone.most_pieces if sentence.is_the_same_in_a_batch(backbone) else 1,
            cache_shape=shape,
            voice_signature=voice_signature(weights),
            checksums=checksums(self.out),
        ).write(self.out)

    def _choose(self, trials: Trials) -> ladder.Choice:
        if self.precision != "auto":
            return ladder.unchecked(trials, self.precision, f"precision is {self.precision}")
        return ladder.choose(trials)

    def _write_rows(self, weights: Weights) -> Floats:
        """Store every token's row, and return those of the sentence."""
        rows = input_rows(weights)
        (self.out / ROWS_FILE).write_bytes(rows.data)
        return rows[[*self.tokens, -1]]

    def _voice_state(self, shape: tuple[int, ...]) -> VoiceState | None:
        try:
            return (
                VoiceState(self.voice, check_state(self.voice, shape), ()) if self.voice else None
            )
        except VoiceError:
            return None  # Whoever asks for that voice is told; the others still work.
