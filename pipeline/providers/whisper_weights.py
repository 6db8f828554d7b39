"""Turns OpenAI's Whisper weights (safetensors) into a CTranslate2 model, without torch.

Run as a program, it prints the folder of the model that it is given. The gate's `words` uses it so.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from filelock import FileLock
from huggingface_hub import snapshot_download
from platformdirs import user_cache_path
from safetensors.numpy import load_file
from tokenizers import Tokenizer

TIMESTAMP_STEP_S = 0.02


def prepared(name: str) -> Path:
    """Return the folder of a model in CTranslate2's format, given a folder or a name on the model hub."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        wanted = ["*.json", "model.safetensors", "model.bin", "vocabulary.txt"]
        folder = Path(snapshot_download(name, allow_patterns=wanted))
    return folder if (folder / "model.bin").exists() else _converted(folder)


def _converted(source: Path) -> Path:
    weights = (source / "model.safetensors").resolve()
    key = hashlib.sha256(f"{weights} {weights.stat().st_size} {weights.stat().st_mtime}".encode()).hexdigest()
    target = user_cache_path("playgate", ensure_exists=True) / f"whisper-{key[:16]}"
    with FileLock(f"{target}.lock"):
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:  # so that no half is ever found
                (draft := Path(scratch, "model")).mkdir()
                convert(source, draft)
                draft.rename(target)
    return target


def convert(source: Path, target: Path) -> None:
    """Convert OpenAI's weights for faster-whisper."""
    weights = {
        name.removeprefix("model."): each for name, each in load_file(source / "model.safetensors").items()
    }
    config = json.loads((source / "config.json").read_text())
    generation = json.loads((source / "generation_config.json").read_text())
    sides = ("encoder", "decoder")
    spec = WhisperSpec(
        *(config[f"{side}_{size}"] for side in sides for size in ("layers", "attention_heads"))
    )

    def linear(layer: Any, *names: str) -> None:
        """CTranslate2 fuses the projections of one attention. A key's has no bias."""
        parts = [weights[f"{name}.weight"] for name in names]
        layer.weight = np.concatenate(parts)
        layer.bias = np.concatenate(
            [
                weights.get(f"{name}.bias", np.zeros(len(part), part.dtype))
                for name, part in zip(names, parts, strict=True)
            ]
        )

    def norm(layer: Any, name: str) -> None:
        layer.gamma, layer.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def attention(layer: Any, name: str, groups: tuple[tuple[str, ...], ...]) -> None:
        for fused, group in zip(layer.linear, groups, strict=True):
            linear(fused, *(f"{name}.{part}_proj" for part in group))
        norm(layer.layer_norm, f"{name}_layer_norm")

    for side in sides:
        stack = getattr(spec, side)
        stack.position_encodings.encodings = weights[f"{side}.embed_positions.weight"]
        norm(stack.layer_norm, f"{side}.layer_norm")
        for index, layer in enumerate(stack.layer):
            name = f"{side}.layers.{index}"
            attention(layer.self_attention, f"{name}.self_attn", (("q", "k", "v"), ("out",)))
            if side == "decoder":
                attention(layer.attention, f"{name}.encoder_attn", (("q",), ("k", "v"), ("out",)))
            linear(layer.ffn.linear_0, f"{name}.fc1")
            linear(layer.ffn.linear_1, f"{name}.fc2")
            norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
    linear(spec.encoder.conv1, "encoder.conv1")
    linear(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["decoder.embed_tokens.weight"]

    numbers = Tokenizer.from_file(str(source / "tokenizer.json")).get_vocab()
    stamps = [f"<|{step * TIMESTAMP_STEP_S:.2f}|>" for step in range(config["vocab_size"] - len(numbers))]
    spec.register_vocabulary(sorted(numbers, key=lambda token: numbers[token]) + stamps)
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    for name in ("tokenizer.json", "preprocessor_config.json"):
        if (source / name).exists():
            shutil.copyfile(source / name, target / name)


if __name__ == "__main__":
    try:
        print(prepared(sys.argv[1]))
    except Exception as error:
        sys.exit(str(error).strip().partition("\n")[0] or type(error).__name__)
