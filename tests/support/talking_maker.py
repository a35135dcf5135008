"""Writes a Pocket checkpoint that really speaks, though only the sentences that it was taught.

    python -m tests.support.talking_maker OUT

Its codec is Kyutai's trained Mimi (`kyutai/mimi`, CC BY 4.0), the larger parent of Pocket's own.
Its backbone is tiny, and learns by heart how a Piper voice says talking.txt. So it has what seeded
weights lack: trained convolutions, real pauses and onsets, and speech that ends when the words do.
Any other text gives babble, and it says nothing about the sound or the speed of Pocket TTS.
"""

import logging
import re
import sys
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import yaml
from piper import PiperVoice, SynthesisConfig
from pocket_tts import TTSModel
from pocket_tts.models.model_state import export_model_state
from pocket_tts.utils.config import CONFIGS_DIR
from torch.nn import functional
from transformers import MimiModel

from tests.support.piper import download, voice_file
from tests.support.standin_maker import write_tokenizer
from wyoming_pockettts.audio.pcm import Resampler

SENTENCES = Path(__file__).with_name("talking.txt").read_text(encoding="utf-8").splitlines()
RATE, FRAME, LATENT_SIZE = 24000, 1920, 128
# As in the real model's output, speech starts after two quiet frames.
FRAMES_BEFORE, FRAMES_AFTER = 2, 7
STEPS = 800
RENAMED = {
    r"^(en|de)coder\.layers": r"\1coder.model",
    r"^(decoder\.model\.(?:2|5|8|11))\.conv": r"\1.convtr",
    r"_transformer\.layers": "_transformer.transformer.layers",
    "post_attention_layernorm": "norm2",
    "input_layernorm": "norm1",
    r"mlp\.fc": "linear",
    "self_attn_layer_scale": "layer_scale_1",
    "mlp_layer_scale": "layer_scale_2",
    "o_proj": "out_proj",
    r"^upsample\.conv": "upsample.convtr.convtr",
}


def write_config(out):
    config = yaml.safe_load((CONFIGS_DIR / "english.yaml").read_text(encoding="utf-8"))
    del config["weights_path"], config["weights_path_without_voice_cloning"]
    flow, mimi = config["flow_lm"], config["mimi"]
    flow["flow"] = {"depth": 1, "dim": 256, "type": "drifting"}
    flow["transformer"] |= {"d_model": 192, "num_heads": 3, "num_layers": 2}
    flow["lookup_table"] |= {"dim": 192, "tokenizer_path": str(out / "tokenizer.json")}
    mimi["inner_dim"] = mimi["quantizer"]["dimension"] = LATENT_SIZE
    mimi["seanet"]["ratios"], mimi["transformer"]["num_layers"] = [8, 6, 5, 4], 8
    write_tokenizer(out / "tokenizer.json", flow["lookup_table"]["n_bins"])
    (out / "config.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
    return out / "config.yaml"


def record(voice, sentence):
    """Whole frames of audio, with silence on both sides. Without noise, it is always the same."""
    chunks = voice.synthesize(sentence, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    said = 0.6 * np.concatenate([chunk.audio_float_array for chunk in chunks])
    said = Resampler(voice.config.sample_rate, RATE).push(said, last=True)
    loud = np.flatnonzero(np.abs(said) > 0.005)
    said = torch.from_numpy(said[loud[0] : loud[-1]])
    return functional.pad(said, (FRAMES_BEFORE * FRAME, FRAMES_AFTER * FRAME + -len(said) % FRAME))


def codec_weights(mimi, basis):
    """Mimi's tensors under Pocket's names. `basis` [512, latent size] replaces its codebooks."""
    source, weights = mimi.state_dict(), {}
    for theirs in source:
        if theirs.startswith(("quantizer", "downsample")) or re.search("[kv]_proj", theirs):
            continue
        name, tensor = theirs, source[theirs]
        if "q_proj" in name:  # transformers rotates the two halves of a head, and Pocket its pairs.
            q, k, v = (source[name.replace("q_proj", f"{part}_proj")] for part in "qkv")
            q, k = (x.view(8, 2, 32, 512).transpose(1, 2).reshape(512, 512) for x in (q, k))
            name, tensor = name.replace("q_proj", "in_proj"), torch.cat([q, k, v])
        for pattern, new in RENAMED.items():
            name = re.sub(pattern, new, name)
        weights[name] = tensor
    weights["quantizer.output_proj.weight"] = basis[..., None]
    weights["downsample.conv.conv.weight"] = source["downsample.conv.weight"][:LATENT_SIZE]
    return weights


@torch.no_grad()
def take_codec(model, clips):
    """Give `model` the trained codec, and return each clip's latents."""
    download("kyutai/mimi", "config.json")
    mimi = MimiModel.from_pretrained(download("kyutai/mimi", "model.safetensors").parent)
    codes = (mimi.encode(clip[None, None]).audio_codes for clip in clips)
    frames = [mimi.quantizer.decode(own)[0].T for own in codes]
    basis = torch.linalg.svd(torch.cat(frames), full_matrices=False).Vh[:LATENT_SIZE].T
    model.mimi.load_state_dict(codec_weights(mimi, basis))
    every = torch.cat(frames) @ basis
    mean, spread = every.mean(0), every.std(0).square().mean().sqrt()
    model.flow_lm.emb_mean.copy_(mean)
    model.flow_lm.emb_std.fill_(spread)
    model.flow_lm.speaker_proj_weight.zero_()
    return [(own @ basis - mean) / spread for own in frames]


def read(flow, prompt, lessons):
    """The backbone's output for each frame. Its history is blurred, so that it goes by the text."""
    rows = []
    for text, own in lessons:
        blur = 2 * torch.rand(len(own) - 1, 1) * torch.randn_like(own[:-1])
        history = torch.cat([flow.bos_emb[None], own[:-1] + torch.rand(()) * blur])
        rows.append(torch.cat([prompt, flow.conditioner(text)[0], flow.input_linear(history)]))
    hidden = flow.transformer(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), None)
    spans = zip(hidden, map(len, rows), (len(own) for _, own in lessons), strict=True)
    return flow.out_norm(torch.cat([own[end - count : end] for own, end, count in spans]))


def teach(flow, latents):
    """Every voice is a run of zeros to it."""
    lessons = zip(map(flow.conditioner.prepare, SENTENCES), latents, strict=True)
    lessons = sorted(lessons, key=lambda lesson: len(lesson[1]))
    groups = [lessons[at : at + 7] for at in range(0, len(lessons), 7)]  # Like lengths pad less.
    wanted = torch.cat([own for _, own in lessons])
    ended = torch.cat([torch.arange(len(own)) >= len(own) - FRAMES_AFTER for _, own in lessons])
    optimizer = torch.optim.AdamW(flow.parameters(), betas=(0.9, 0.95), weight_decay=0, fused=True)
    rates = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=STEPS, pct_start=0.1)
    for step in range(STEPS):
        prompt = functional.pad(flow.bos_before_voice[0], (0, 0, 0, 1 + step % 16))
        z = torch.cat([read(flow, prompt, group) for group in groups])
        error = functional.mse_loss(flow.flow_net(z, 0.55 * torch.randn_like(wanted)), wanted)
        (error + 0.005 * functional.mse_loss(flow.out_eos(z)[:, 0], ended * 12.0 - 10)).backward()
        optimizer.step()
        optimizer.zero_grad()
        rates.step()
        if step % 100 == 99:
            print(f"Step {step + 1} of {STEPS}: error {error.item():.4f}", flush=True)  # noqa: T201


def make(out):
    logging.getLogger("pocket_tts").setLevel(logging.ERROR)
    (out / "embeddings").mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    config = write_config(out)
    model, piper = TTSModel.load_model(config=config), PiperVoice.load(voice_file())
    clips = [record(piper, sentence) for sentence in SENTENCES]
    teach(model.flow_lm, take_codec(model, clips))
    weights = {name: t.to(torch.bfloat16).contiguous() for name, t in model.state_dict().items()}
    safetensors.torch.save_file(weights, out / "model.safetensors")
    reference = out / "reference.yaml"
    reference.write_text(f"{config.read_text()}weights_path: {out / 'model.safetensors'}\n")
    shortest = min(clips, key=len)
    state = TTSModel.load_model(config=reference).get_state_for_audio_prompt(shortest[None])
    export_model_state(state, out / "embeddings/alba.safetensors")


if __name__ == "__main__":
    make(Path(sys.argv[1]).resolve())
