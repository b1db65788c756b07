"""Continues a text with a pretrained GPT-2, on the device or with NumPy. The code is the same for both.

    pip install "numpy>=2" huggingface_hub safetensors "tokenizers>=1"
    python gpt2.py "The capital of France is" [--numpy]

The weights, the activations and the KV cache stay on the device. Only token ids cross to the host.
"""

import argparse
import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gemm_tune
import numpy as np

Array = Any

# Attention reads a multiple of this many keys and masks the rest, so that most tokens reuse the last one's kernels.
KEY_BLOCK = 32


@gemm_tune.fuse
def normalized(x: Array, variance: Array, gain: Array, bias: Array, epsilon: float) -> Array:
    return x / x.__array_namespace__().sqrt(variance + epsilon) * gain + bias


@gemm_tune.fuse
def gelu(x: Array, bias: Array) -> Array:
    x = x + bias
    return 0.5 * x * (1 + x.__array_namespace__().tanh(x * (0.7978845608 + 0.0356774081 * x * x)))


@gemm_tune.fuse
def add(x: Array, bias: Array, residual: Array) -> Array:
    return x + bias + residual


@gemm_tune.fuse
def masked(scores: Array, scale: float, mask: Array) -> Array:
    return scores * scale + mask


@gemm_tune.fuse
def exp_below(x: Array, top: Array) -> Array:
    return x.__array_namespace__().exp(x - top)


class Gpt2:
    """`upload` makes an array of NumPy's into one of the library that runs the model."""

    def __init__(
        self, weights: Mapping[str, Array], config: Mapping[str, Any], upload: Callable[[Array], Array]
    ) -> None:
        self.weights = {name.removeprefix("transformer."): upload(array) for name, array in weights.items()}
        self.heads, self.layers, self.epsilon = config["n_head"], config["n_layer"], config["layer_norm_epsilon"]
        self.context, self.width = self.weights["wpe.weight"].shape
        self.upload = upload
        self.mask = upload(np.triu(np.full((self.context, self.context), -np.inf, np.float32), 1))
        self.cache = upload(np.zeros((self.layers, 2, self.heads, self.context, self.width // self.heads), np.float32))

    def linear(self, name: str, x: Array) -> tuple[Array, Array]:
        """The product and the bias, which the caller adds in a fused function."""
        return x @ self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def layer_norm(self, name: str, x: Array) -> Array:
        x = x - x.mean(-1, keepdims=True)
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return normalized(x, (x * x).mean(-1, keepdims=True), gain, bias, self.epsilon)

    def attention(self, layer: int, x: Array, start: int) -> Array:
        end = start + len(x)
        padded = math.ceil(end / KEY_BLOCK) * KEY_BLOCK
        product, bias = self.linear(f"h.{layer}.attn.c_attn", x)
        qkv = (product + bias).reshape(len(x), 3, self.heads, -1).transpose(1, 2, 0, 3)
        self.cache[layer, :, :, start:end] = qkv[1:]
        keys, values = self.cache[layer, :, :, :padded]
        scores = masked(qkv[0] @ keys.mT, 1 / math.sqrt(keys.shape[-1]), self.mask[start:end, :padded])
        scores = exp_below(scores, scores.max(-1, keepdims=True))
        return (scores @ values / scores.sum(-1, keepdims=True)).swapaxes(0, 1).reshape(len(x), self.width)

    def next_token(self, tokens: Array, start: int) -> Array:
        """Runs the tokens at the positions from `start` on, and returns the likeliest next one, as an array."""
        embeddings = self.weights["wte.weight"]
        x = embeddings.take(tokens, 0) + self.weights["wpe.weight"][start : start + len(tokens)]
        for layer in range(self.layers):
            heads = self.attention(layer, self.layer_norm(f"h.{layer}.ln_1", x), start)
            x = add(*self.linear(f"h.{layer}.attn.c_proj", heads), x)
            hidden = gelu(*self.linear(f"h.{layer}.mlp.c_fc", self.layer_norm(f"h.{layer}.ln_2", x)))
            x = add(*self.linear(f"h.{layer}.mlp.c_proj", hidden), x)
        return (self.layer_norm("ln_f", x[-1:]) @ embeddings.T).argmax(-1)

    def generate(self, prompt: list[int], count: int) -> Iterator[int]:
        if not 0 < len(prompt) <= self.context - count:
            raise ValueError(f"the prompt has {len(prompt)} tokens, but must have 1 to {self.context - count}")
        tokens, start = self.upload(np.array(prompt, np.int32)), 0
        for _ in range(count):
            tokens, start = self.next_token(tokens, start), start + len(tokens)
            yield tokens.item()


def main() -> None:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--numpy", action="store_true", help="run on the host")
    given = parser.parse_args()
    files = [hf_hub_download(given.model, name) for name in ["model.safetensors", "config.json", "tokenizer.json"]]
    upload = np.asarray if given.numpy else gemm_tune.Engine().upload
    model = Gpt2(load_file(files[0]), json.loads(Path(files[1]).read_bytes()), upload)
    tokenizer = Tokenizer.from_file(files[2]).compile()
    prompt = tokenizer.encode(given.prompt).ids

    # The first run builds the kernels, and the second is timed.
    tokens = list(model.generate(prompt, given.tokens))
    times = [time.perf_counter(), *(time.perf_counter() for _ in model.generate(prompt, given.tokens))]
    print(tokenizer.decode(prompt + tokens))
    print(f"{len(prompt)} tokens in {times[1] - times[0]:.3f} s, then {np.median(np.diff(times)) * 1e3:.1f} ms each")


if __name__ == "__main__":
    main()
