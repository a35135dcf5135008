"""Runs one peer in this process: for each line of input it speaks, and prints its timings.

The peers are measured as libraries, with no server around them, which favours them. Each
is stopped after the frames that `true_lengths` gives our own engine for a sentence.
"""

import json
import logging
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Sized
from contextlib import closing
from pathlib import Path

import yaml

RATE, FRAME = 24000, 1920
FRAMES_BEFORE, FRAMES_AFTER = 2, 3
VOICE_FRAMES = 126
_UNUSED_BY_PTTS = ("speaker_proj", "bos_before_voice", "mimi.encoder", "mimi.downsample")

Speak = Callable[[str], Generator[Sized, None, None]]


def open_reference(folder: Path, *, quantize: bool) -> Speak:
    from pocket_tts import TTSModel

    logging.disable(logging.WARNING)
    model = TTSModel.load_model(config=folder / "reference.yaml", quantize=quantize)
    voice = model.get_state_for_audio_prompt(folder / "embeddings" / "alba.safetensors")
    return lambda text: model.generate_audio_stream(voice, text)


def convert_for_ptts(folder: Path, out: Path) -> None:
    """Ptts reads the same weights under a description of its own."""
    import ml_dtypes  # noqa: F401 (teaches numpy BF16)
    from safetensors.numpy import load_file, save_file

    weights = load_file(folder / "model.safetensors")
    kept = {k: v for k, v in weights.items() if not any(part in k for part in _UNUSED_BY_PTTS)}
    save_file(kept, out / "model.safetensors")
    shutil.copy(folder / "tokenizer.json", out)
    source = yaml.safe_load((folder / "reference.yaml").read_text())
    lm, mimi = source["flow_lm"], source["mimi"]
    backbone = lm["transformer"]
    description = {
        "flow_lm": {k: backbone[k] for k in ("d_model", "num_heads", "num_layers", "max_period")}
        | {
            "dim_feedforward": backbone["d_model"] * backbone["hidden_scale"],
            "n_bins": lm["lookup_table"]["n_bins"],
            "lut_dim": lm["lookup_table"]["dim"],
            "flow_dim": lm["flow"]["dim"],
            "flow_depth": lm["flow"]["depth"],
            "ldim": mimi["quantizer"]["dimension"],
        },
        "mimi": mimi["seanet"]
        | {k: mimi[k] for k in ("sample_rate", "frame_rate")}
        | {f"quantizer_{k}": v for k, v in mimi["quantizer"].items()}
        | {f"transformer_{k}": v for k, v in mimi["transformer"].items()}
        | {"transformer_max_period": 10000.0},
        "lsd_decode_steps": 1,
        "eos_threshold": -4.0,
        "model_id": None,
    }
    (out / "config.json").write_text(json.dumps(description))


def open_ptts(folder: Path, quant: str | None) -> Speak:
    import multiprocessing

    import numpy as np
    import ptts

    with tempfile.TemporaryDirectory() as converted:
        # Apart, so that converting does not count as the peer's memory.
        child = multiprocessing.Process(target=convert_for_ptts, args=(folder, Path(converted)))
        child.start()
        child.join()
        model = ptts.TTS(converted, lang="none", quant=quant)
    voice = np.random.default_rng(0).normal(size=(VOICE_FRAMES, 1024)).astype(np.float32)
    model.add_voice_from_embedding("alba", voice)
    return lambda text: model.stream(text, voice="alba")


def main() -> None:
    name, folder = sys.argv[1], Path(sys.argv[2])
    if name.startswith("ptts"):
        speak = open_ptts(folder, "q8_0")
    else:
        speak = open_reference(folder, quantize=name.endswith("int8"))
    for text, frames in map(json.loads, sys.stdin):
        began, first, samples = time.perf_counter(), 0.0, 0
        with closing(speak(text)) as chunks:
            for chunk in chunks:
                samples, wall = samples + len(chunk), time.perf_counter() - began
                if not first and samples > FRAMES_BEFORE * FRAME:
                    first = wall
                if samples >= (FRAMES_BEFORE + frames + FRAMES_AFTER) * FRAME:
                    break
        print(json.dumps({"first": first, "wall": wall, "audio": samples / RATE}), flush=True)


if __name__ == "__main__":
    main()
