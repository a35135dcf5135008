"""Builds a model's folder of graphs, choosing each part's precision and timing the result."""

import shutil
import tempfile
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from wyoming_pockettts.engines.base import FRAME_SECONDS
from wyoming_pockettts.engines.pocket.build import selfcheck
from wyoming_pockettts.engines.pocket.build.backbone import (
    build_backbone,
    input_rows,
    voice_signature,
)
from wyoming_pockettts.engines.pocket.build.graph import Graph
from wyoming_pockettts.engines.pocket.build.mimi import build_decoder
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.engines.pocket.manifest import (
    BACKBONE_FILE,
    DECODER_FILE,
    PARTS,
    ROWS_FILE,
    Manifest,
    PartVerdict,
    Verdict,
    checksums,
)
from wyoming_pockettts.engines.pocket.runtime import BackboneStream, open_session
from wyoming_pockettts.engines.pocket.voice_state import check_state
from wyoming_pockettts.errors import VoiceError

Builder = Callable[[Graph, Weights, Description, Collection[str]], None]

_TIMED_STEPS = 24


@dataclass(kw_only=True)
class Assembly:
    """`tokens` and `voice` are a sentence and a speaker to check and time with."""

    description: Description
    weights: Path
    out: Path
    precision: str
    weight_levels: int
    threads: int
    tokens: list[int]
    voice: Path | None = None

    def build(self) -> None:
        rows = input_rows(self._weights)
        (self.out / ROWS_FILE).write_bytes(rows.tobytes())
        self._text_rows = rows[[*self.tokens, -1]]
        self._in_blocks = self.precision != "float" and self._blocks_are_faster()
        if self.precision == "auto":
            parts = self._check_parts()
        else:
            parts = dict.fromkeys(PARTS, PartVerdict("float", f"precision is {self.precision}"))
            if self.precision == "int8":
                parts = dict.fromkeys(PARTS, PartVerdict("int8", "precision is int8"))
                parts["convolutions"] = PartVerdict("float", "int8 only after auto's self-check")
        int8 = [name for name, part in parts.items() if part.precision == "int8"]
        backbone = open_session(self._write(build_backbone, self.out / BACKBONE_FILE, int8))
        decoder = open_session(self._write(build_decoder, self.out / DECODER_FILE, int8))
        Manifest(
            verdict=Verdict(parts, self._time(backbone, decoder)),
            cache_shape=BackboneStream(backbone, 1).cache.shape,
            voice_signature=voice_signature(self._weights),
            checksums=checksums(self.out),
        ).write(self.out)

    @cached_property
    def _weights(self) -> Weights:
        return Weights(self.weights)

    def _write(self, builder: Builder, path: Path, int8: Collection[str]) -> Path:
        graph = Graph(
            path, self.weight_levels, in_blocks=self._in_blocks and builder is build_backbone
        )
        builder(graph, self._weights, self.description, int8)
        return graph.save()

    def _blocks_are_faster(self) -> bool:
        """Which int8 kernel makes a frame sooner differs by processor, so both are timed."""
        streams: list[BackboneStream] = []
        with tempfile.TemporaryDirectory(dir=self.out) as scratch:
            for in_blocks in (False, True):
                path = Path(scratch, f"{len(streams)}.onnx")
                graph = Graph(path, self.weight_levels, in_blocks=in_blocks)
                build_backbone(graph, self._weights, self.description, PARTS)
                streams.append(BackboneStream(open_session(graph.save()), _TIMED_STEPS + 1))
                streams[-1].begin(0, self._text_rows[-1:])
        times: list[list[float]] = [[], []]
        for _ in range(_TIMED_STEPS):
            for stream, own in zip(streams, times, strict=True):
                began = time.thread_time()
                stream.run(1)
                own.append(time.thread_time() - began)
        # Blocks read a text more slowly, so a small gain is not worth it.
        return min(times[1]) < 0.9 * min(times[0])

    def _rehearsal(self, backbone: Any) -> selfcheck.Rehearsal:
        try:
            if self.voice:
                check_state(self.voice, BackboneStream(backbone, 1).cache.shape)
        except VoiceError:
            self.voice = None  # Whoever asks for that voice is told; the others still work.
        return selfcheck.Rehearsal(
            description=self.description, voice=self.voice, text_rows=self._text_rows
        )

    def _check_parts(self) -> dict[str, PartVerdict]:
        """Each part is tried together with those that have passed, so the sum passes too."""
        parts: dict[str, PartVerdict] = {}
        scratch = self.out / "trials"

        def trial(builder: Builder, part: str | None = None) -> Any:
            passed = [name for name, verdict in parts.items() if verdict.precision == "int8"]
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            path = self._write(builder, scratch / "trial.onnx", [*passed, part] if part else [])
            return open_session(path, mapped=part is None)

        backbone = trial(build_backbone)
        rehearsal = self._rehearsal(backbone)
        exact = rehearsal.trace(backbone)
        del backbone
        for part, least_db in selfcheck.LEAST_LATENT_DB.items():
            parts[part] = rehearsal.judge_latents(
                exact, rehearsal.trace(trial(build_backbone, part), exact), least_db
            )

        def decode(part: str | None = None) -> Any:
            return selfcheck.decode(trial(build_decoder, part), exact.latents)

        audio = decode()
        for part in ("decoder", "convolutions"):
            parts[part] = selfcheck.judge_audio(audio, decode(part))
        shutil.rmtree(scratch)
        return parts

    def _time(self, backbone: Any, decoder: Any) -> float:
        """Times real time, from processor time: the machine may be busy with other things now."""
        rehearsal, began = self._rehearsal(backbone), time.thread_time()
        latents = rehearsal.trace(backbone).latents
        generated = time.thread_time()
        selfcheck.decode(decoder, latents)
        spans = generated - began, time.thread_time() - generated
        seconds = max(spans) if self.threads > 1 else sum(spans)
        return round(len(latents) * FRAME_SECONDS / seconds, 2)
