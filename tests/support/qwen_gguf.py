"""Seeded GGUF files in the layout of qwentts.cpp. They speak noise.

The talkers are tiny. The vocoder takes 100 MB, because the library fixes its widths.
"""

import struct
from itertools import pairwise

import numpy as np
from tokenizers.pre_tokenizers import ByteLevel

FRAMES = 4  # Of every utterance. Few, because a frame takes seconds on a Vulkan device in software.
WIDTH, HEAD, CODES, STOP = 128, 64, 2048, 2150
_CODES_PER_STEP = 16
_ALIGNMENT = 32


def write_gguf(path, metadata, tensors=None):
    """Tensors are float32 or float16 arrays, in PyTorch's order of axes."""
    types = {int: 4, float: 6, str: 8, list: 9}

    def pack(value):
        if isinstance(value, list):
            head = struct.pack("<IQ", types[type(value[0])], len(value))
            return head + b"".join(map(pack, value))
        if isinstance(value, str):
            return struct.pack("<Q", len(value.encode())) + value.encode()
        return struct.pack("<f" if isinstance(value, float) else "<I", value)

    def padded(content):
        return content + bytes(-len(content) % _ALIGNMENT)

    head = struct.pack("<4sIQQ", b"GGUF", 3, len(tensors or ()), len(metadata))
    for key, value in metadata.items():
        head += pack(key) + pack(types[type(value)]) + pack(value)
    data = bytearray()
    for name, array in (tensors or {}).items():
        shape = struct.pack(f"<I{array.ndim}Q", array.ndim, *reversed(array.shape))
        head += pack(name) + shape + struct.pack("<IQ", array.dtype == np.float16, len(data))
        data += padded(array.tobytes())
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(padded(head) + data if tensors else head)
    return path


class _Weights(dict):
    """Random matrices of unit gain, by name."""

    def __init__(self):
        self._random = np.random.default_rng(0)

    def table(self, name, *shape, deviation=0.5):
        self[name] = self._random.standard_normal(shape, np.float32) * np.float32(deviation)

    def matrix(self, name, *shape):
        self.table(f"{name}.weight", *shape, deviation=np.prod(shape[1:]) ** -0.5)

    def layer(self, name, *shape):
        self.matrix(name, *shape)
        self.constant(0, shape[0], f"{name}.bias")

    def transposed(self, name, inputs, outputs, kernel):
        self.table(f"{name}.weight", inputs, outputs, kernel, deviation=(2 * inputs) ** -0.5)
        self.constant(0, outputs, f"{name}.bias")

    def constant(self, value, width, *names):
        self.update({name: np.full(width, value, np.float32) for name in names})

    def snake(self, name, width):
        self.constant(0, width, f"{name}.alpha")
        self.constant(2, width, f"{name}.beta")  # A gentle curve, which does not blow up rounding.

    def transformer(self, name):
        """One block, with every tensor that any of the four stacks looks for."""
        block = f"{name}.blk.0"
        for part in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            self.matrix(f"{block}.{part}", WIDTH, WIDTH)
        self.constant(1, HEAD, f"{block}.attn_q_norm.weight", f"{block}.attn_k_norm.weight")
        for part in ("attn", "ffn"):
            self.constant(1, WIDTH, f"{block}.{part}_norm.weight", f"{block}.{part}_scale")
            self.constant(0, WIDTH, f"{block}.{part}_norm.bias")


def _under(prefix, keys):
    return {f"{prefix}.{key}": value for key, value in keys.items()}


def write_talker(folder, kind):
    """`kind` is base, custom_voice or voice_design."""
    # The library cuts prompts by offset, so each chat role must be one token.
    merges = [(role[:n], role[n]) for role in ("assistant", "user") for n in range(1, len(role))]
    marks = ("endoftext", "im_start", "im_end", "tts_pad", "tts_bos", "tts_eos")
    tokens = sorted(ByteLevel.alphabet()) + ["".join(pair) for pair in merges]
    tokens += [f"<|{mark}|>" for mark in marks]
    stack = {
        "embedding_length": WIDTH,
        "feed_forward_length": WIDTH,
        "block_count": 1,
        "attention.head_count": WIDTH // HEAD,
        "attention.head_count_kv": WIDTH // HEAD,
        "attention.key_length": HEAD,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e4,
    }
    codec = {"pad_id": 2148, "bos_id": 2149, "eos_id": STOP, "think_id": 2154, "nothink_id": 2155}
    codec |= {"think_bos_id": 2156, "think_eos_id": 2157}
    codec |= {"language_names": ["english", "german"], "language_ids": [2050, 2053]}
    if kind == "custom_voice":
        codec |= {"speaker_names": ["serena", "ryan"], "speaker_ids": [3066, 3061]}
        codec |= {"speaker_dialects": ["", ""]}
    keys = {
        "model_type": kind,
        "model_size": "1b7",
        "num_code_groups": 16,
        **_under("talker", stack | {"vocab_size": CODES + 1024}),
        **_under("code_pred", stack | {"vocab_size": CODES}),
        **_under("spk_enc", {"embedding_length": WIDTH, "sample_rate": 24000}),
        **_under("codec", codec),
        **{f"text.{mark}_id": tokens.index(f"<|{mark}|>") for mark in marks[1:]},
    }
    metadata = {
        "general.architecture": "qwen3-tts",
        **_under("qwen3-tts", keys),
        "generation.subtalker_top_k": 50,
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.merges": [" ".join(pair) for pair in merges],
    }
    weights = _Weights()
    for name in ("talker", "code_pred"):
        weights.transformer(name)
        weights.constant(1, WIDTH, f"{name}.output_norm.weight")
    weights.table("talker.text_embd.weight", len(tokens), WIDTH, deviation=2)
    weights.layer("talker.text_proj.fc1", WIDTH, WIDTH)
    weights.layer("talker.text_proj.fc2", WIDTH, WIDTH)
    weights.table("talker.codec_embd.weight", CODES + 1024, WIDTH)
    weights.matrix("talker.codec_head", CODES + 1024, WIDTH)
    for book in range(15):
        weights.table(f"code_pred.codec_embd.{book}.weight", CODES, WIDTH)
        weights.matrix(f"code_pred.lm_head.{book}", CODES, WIDTH)
    # Loud enough that one token of a prompt, such as its language, changes what is said.
    weights["talker.blk.0.attn_output.weight"] *= 10
    weights["talker.codec_embd.weight"][[2050, 2053, 3061, 3066]] *= 10
    _add_frame_counter(weights)
    if kind == "base":
        _add_speaker_encoder(weights)
    return write_gguf(folder / f"standin-{kind}.gguf", metadata, weights)


def _add_frame_counter(weights):
    """Stop after FRAMES frames, by the method of `qwen_standin.add_frame_counter`."""
    count = slice(FRAMES + 1)
    for name in ("blk.0.attn_output", "blk.0.ffn_down", "text_proj.fc2"):
        weights[f"talker.{name}.weight"][count] = 0
    for name, value in weights.items():
        if "codec_embd" in name or "codec_head" in name:
            value[:, count] = 0
    table, head = weights["talker.codec_embd.weight"], weights["talker.codec_head.weight"]
    table[FRAMES * _CODES_PER_STEP :, 0] = 10
    for step in range(FRAMES):
        codes = slice(step * _CODES_PER_STEP, (step + 1) * _CODES_PER_STEP)
        head[codes, step] = table[codes, step + 1] = 10
    head[STOP, FRAMES] = 10


def _add_speaker_encoder(weights, width=32):
    weights.layer("spk_enc.conv0", width, 128, 5)
    for block in (1, 2, 3):
        for part in ("tdnn1", "tdnn2", "se.conv1", "se.conv2"):
            weights.layer(f"spk_enc.blk.{block}.{part}", width, width, 1)
        for part in range(7):
            weights.layer(f"spk_enc.blk.{block}.res2net.{part}", width // 8, width // 8, 3)
    weights.layer("spk_enc.mfa", 3 * width, 3 * width, 1)
    weights.layer("spk_enc.asp.tdnn", width, 9 * width, 1)
    weights.layer("spk_enc.asp.conv", 3 * width, width, 1)
    weights.layer("spk_enc.fc", WIDTH, 6 * width, 1)


def write_vocoder(folder):
    shared = {
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": WIDTH // HEAD,
        "num_key_value_heads": WIDTH // HEAD,
        "head_dim": HEAD,
        "rope_theta": 1e4,
        "codebook_size": CODES,
        "num_quantizers": 16,
        "num_semantic_quantizers": 1,
    }
    decoder = {"latent_dim": 1024, "sliding_window": 72, "rms_norm_eps": 1e-5}
    decoder |= {"codebook_dim_internal": 32, "vector_quantization_hidden_dim": 512}
    encoder = {"kernel_size": 7, "residual_kernel_size": 3, "last_kernel_size": 3, "compress": 2}
    encoder |= {"num_filters": 4, "upsampling_ratios": [8, 6, 5, 4], "norm_eps": 1e-5}
    encoder |= {"vector_quantization_hidden_dim": 32}
    keys = {"output_sample_rate": 24000}
    keys |= _under("decoder", shared | decoder) | _under("encoder", shared | encoder)
    weights = _Weights()
    _add_decoder(weights)
    _add_encoder(weights)
    for name, value in weights.items():
        if value.ndim == 3 and ".vq_" not in name:  # Convolutions, which are most of the file.
            weights[name] = value.astype(np.float16)
    architecture = "qwen3-tts-tokenizer"
    metadata = {"general.architecture": architecture, **_under(architecture, keys)}
    return write_gguf(folder / "standin-vocoder.gguf", metadata, weights)


def _add_decoder(weights):
    for group, books in (("first", 1), ("rest", 15)):
        weights.matrix(f"tok_dec.vq_{group}.output_proj", 512, 32, 1)
        for book in range(books):
            weights.table(f"tok_dec.vq_{group}.{book}.codebook", CODES, 32, deviation=0.25)
    weights.layer("tok_dec.pre_conv", 1024, 512, 3)
    weights.layer("tok_dec.pre_tfm.input_proj", WIDTH, 1024)
    weights.transformer("tok_dec.pre_tfm")
    weights.constant(1, WIDTH, "tok_dec.pre_tfm.norm.weight")
    weights.layer("tok_dec.pre_tfm.output_proj", 1024, WIDTH)
    for name in ("tok_dec.upsample.0", "tok_dec.upsample.1"):
        weights.transposed(f"{name}.conv", 1024, 1024, 2)
        weights.layer(f"{name}.dwconv", 1024, 1, 7)
        weights.layer(f"{name}.pwconv1", WIDTH, 1024)
        weights.layer(f"{name}.pwconv2", 1024, WIDTH)
        weights.constant(1, 1024, f"{name}.norm.weight", f"{name}.gamma")
        weights.constant(0, 1024, f"{name}.norm.bias")
    weights.layer("tok_dec.dec.0.conv", 1536, 1024, 7)
    stages = zip(pairwise((1536, 768, 384, 192, 96)), (8, 5, 4, 3), strict=True)
    for stage, ((inputs, width), stride) in enumerate(stages, 1):
        weights.snake(f"tok_dec.dec.{stage}.snake", inputs)
        weights.transposed(f"tok_dec.dec.{stage}.conv_t", inputs, width, 2 * stride)
        for unit in (f"tok_dec.dec.{stage}.res.{index}" for index in range(3)):
            for step, kernel in ((1, 7), (2, 1)):
                weights.snake(f"{unit}.act{step}", width)
                weights.layer(f"{unit}.conv{step}", width, width, kernel)
    weights.snake("tok_dec.dec.5.snake", 96)
    weights.layer("tok_dec.dec.6.conv", 1, 96, 7)
    weights["tok_dec.dec.6.conv.weight"] *= 0.003  # Keeps the output clear of clipping.


def _add_encoder(weights):
    weights.layer("tok_enc.conv.0", 4, 1, 7)
    for stage, stride in enumerate((4, 5, 6, 8)):
        width = 4 << stage
        weights.layer(f"tok_enc.res.{3 * stage + 1}.blk.1", width // 2, width, 3)
        weights.layer(f"tok_enc.res.{3 * stage + 1}.blk.3", width, width // 2, 1)
        weights.layer(f"tok_enc.conv.{3 * stage + 3}", 2 * width, width, 2 * stride)
    weights.layer("tok_enc.conv.14", WIDTH, 64, 3)
    weights.transformer("tok_enc")
    weights.matrix("tok_enc.downsample", WIDTH, WIDTH, 4)
    for group, books in (("semantic", 1), ("acoustic", 15)):
        weights.matrix(f"tok_enc.vq_{group}.input_proj", 32, WIDTH, 1)
        weights.matrix(f"tok_enc.vq_{group}.output_proj", WIDTH, 32, 1)
        for book in range(books):
            weights.table(f"tok_enc.vq_{group}.{book}.codebook", CODES, 32)
    # A recording must never encode to a counter's code, or a clone would start in mid-count.
    weights["tok_enc.vq_semantic.0.codebook"][: FRAMES * _CODES_PER_STEP] += 100
