"""Writes a seeded stand-in for a Pocket TTS model: the real layout and cost, but it speaks noise.

    python -m tests.support.standin_maker OUT [--config english] [--small] [--end-bias -50]

OUT gets what the hub's `languages/<config>/` folder holds, and reference.yaml, which points
the reference library at those files.
"""

import argparse
import io
import logging
import pydoc_data.topics
import shutil
from pathlib import Path

import safetensors.torch
import sentencepiece
import tokenizers
import torch
import yaml
from pocket_tts import TTSModel
from pocket_tts.models.model_state import export_model_state
from pocket_tts.utils.config import CONFIGS_DIR

VOICE_SECONDS = {"alba": 10.0, "marius": 6.0}
OUTPUT_RMS = 0.08
# Real tokenizers have these as tokens of their own, which the cutting of pieces relies on.
_PUNCTUATION = [".", "!", "?", ",", ";", ":"]


def write_tokenizer(path, size):
    """Train a unigram tokenizer on the text that ships with Python."""
    lines = "\n".join(pydoc_data.topics.topics.values()).splitlines()
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([line.strip() for line in lines if line.strip()]),
        model_writer=model,
        vocab_size=size,
        byte_fallback=True,
        character_coverage=1.0,
        user_defined_symbols=_PUNCTUATION,
        num_threads=1,
        minloglevel=2,
    )
    if path.suffix == ".model":
        path.write_bytes(model.getvalue())
        return
    trained = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = [(trained.id_to_piece(i), trained.get_score(i)) for i in range(size)]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, 0, True))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    steps = [tokenizers.decoders.ByteFallback(), tokenizers.decoders.Metaspace()]
    tokenizer.decoder = tokenizers.decoders.Sequence(steps)
    tokenizer.save(str(path))


def shrink(config):
    """Keep the architecture, but make it narrow and shallow enough for tests."""
    lm, mimi = config["flow_lm"], config["mimi"]
    backbone = lm["transformer"]
    backbone["num_layers"] = 3 if backbone["num_layers"] == 24 else 2
    if backbone["d_model"] > 256:
        backbone |= {"d_model": 128, "num_heads": 2}
        lm["lookup_table"]["dim"] = 128
    lm["flow"] |= {"dim": 64, "depth": 2}
    mimi["seanet"] |= {"dimension": 64, "n_filters": 16}
    mimi["transformer"] |= {"d_model": 64, "input_dimension": 64, "output_dimensions": [64]}
    mimi["transformer"] |= {"num_heads": 2, "dim_feedforward": 128}
    if mimi["inner_dim"] == 512:
        mimi["inner_dim"] = 64
    if mimi.get("decoder_transformer"):
        mimi["decoder_transformer"]["num_layers"] = 2
        mimi["decoder_seanet"]["n_filters"] = 16
    else:
        mimi["outer_dim"] = mimi["quantizer"]["output_dimension"] = 64


def make_every_weight_matter(model, end_bias):
    """Fresh norms, scales and statistics are no-ops, so code that skipped them would pass."""
    for name, tensor in model.state_dict().items():
        noise = torch.randn_like(tensor)
        if "layer_scale" in name:
            tensor.copy_(0.3 + 0.05 * noise)
        elif name.endswith("speaker_proj_weight"):
            tensor.copy_(noise)
        elif name.endswith("out_eos.bias"):
            tensor.fill_(end_bias)
        elif any(part in name for part in ("norm", "in_ln", "alpha", "emb_std", "emb_mean")):
            tensor.add_(0.1 * noise)


def add_outliers(model):
    """Fresh weights are uniform, the easiest case for int8. Trained ones have long tails."""
    tails = torch.distributions.StudentT(5.0)
    for name, tensor in model.state_dict().items():
        if name.endswith("weight") and tensor.ndim > 1 and "embed" not in name:
            drawn = tails.sample(tensor.shape)
            tensor.copy_(drawn * tensor.std() / drawn.std())
        elif name.endswith(("norm1.weight", "norm2.weight")):
            level = tensor.norm()
            tensor[torch.randperm(len(tensor))[: len(tensor) // 256]] *= 12
            tensor.mul_(level / tensor.norm())


def level_output(model):
    """Remove the offset and bring the noise to the level of speech."""
    voice = model.get_state_for_audio_prompt(0.1 * torch.randn(1, model.sample_rate))
    audio = model.generate_audio(voice, "Hello.")
    last = model.mimi.decoder.model[-1].conv
    gain = OUTPUT_RMS / audio.std()
    last.weight.mul_(gain)
    last.bias.sub_(audio.mean()).mul_(gain)


def make(out, config="english", *, small=False, seed=0, end_bias=-50.0, flow=None, tokenizer=None):
    """`end_bias` -50 never ends a sentence; about 1 under the model's threshold ends at random.

    A full-size one is for measuring, so it is made as hard to quantize as a trained model.
    """
    logging.getLogger("pocket_tts").setLevel(logging.ERROR)
    (out / "embeddings").mkdir(parents=True, exist_ok=True)
    settings = yaml.safe_load((CONFIGS_DIR / f"{config}.yaml").read_text(encoding="utf-8"))
    if small:
        shrink(settings)
    if flow:
        settings["flow_lm"]["flow"]["type"] = flow
    (out / "config.yaml").write_text(yaml.safe_dump(settings))
    table = settings["flow_lm"]["lookup_table"]
    target = out / Path(table["tokenizer_path"].split("@")[0]).name
    if tokenizer:
        shutil.copyfile(tokenizer, target)
    else:
        write_tokenizer(target, table["n_bins"])
    table["tokenizer_path"] = str(target)
    del settings["weights_path"], settings["weights_path_without_voice_cloning"]
    reference = out / "reference.yaml"
    reference.write_text(yaml.safe_dump(settings))

    torch.manual_seed(seed)
    model = TTSModel.load_model(config=reference)
    with torch.no_grad():
        make_every_weight_matter(model, end_bias)
        if not small:
            add_outliers(model)
        level_output(model)
    weights = {name: t.to(torch.bfloat16).contiguous() for name, t in model.state_dict().items()}
    safetensors.torch.save_file(weights, out / "model.safetensors")

    settings["weights_path"] = str(out / "model.safetensors")
    reference.write_text(yaml.safe_dump(settings))
    model = TTSModel.load_model(config=reference)
    for voice, seconds in VOICE_SECONDS.items():
        recording = 0.1 * torch.randn(1, int(seconds * model.sample_rate))
        state = model.get_state_for_audio_prompt(recording)
        export_model_state(state, out / "embeddings" / f"{voice}.safetensors")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=lambda path: Path(path).resolve())
    parser.add_argument("--config", default="english", help="a model of the reference library")
    parser.add_argument("--small", action="store_true", help="the same architecture, but tiny")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--end-bias", type=float, default=-50.0)
    parser.add_argument("--tokenizer", type=Path, help="use this file instead of training one")
    make(**vars(parser.parse_args()))
