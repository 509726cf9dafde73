#!/usr/bin/env python3
"""Times examples/gpt2.c beside the same model in JAX: a prompt of 128 tokens, and each further token.

Both keep a cache of one size, update it in place, multiply at full precision, and fetch each token to the
host. The times are the best of several texts. With --check, the logits and the greedy text are compared
with those of the transformers library instead.

Run it with a Python that has numpy and jax; or for --check, torch and transformers.
"""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

PROGRAM = Path(__file__).parent.parent / "examples" / "gpt2.xir"
PROMPT_TOKENS, NEW_TOKENS, CONTEXT, HEAD_WIDTH = 128, 33, 160, 64
THE = 262  # the token " the"
LOGIT_TOLERANCE = 1e-3
PROMPTS = (
    "Alan Turing theorized that computers would one day become",
    "It's 9:45  in  Zürich,\n\n and we've  \tnothing 東京 🙂 to do but",
)


def run(*command: object) -> "subprocess.CompletedProcess[str]":
    with tempfile.TemporaryDirectory() as cold_cache:
        done = subprocess.run(
            [str(word) for word in command],
            env=os.environ | {"XJIT_CACHE_DIR": cold_cache, "CUDA_CACHE_DISABLE": "1"},
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    if done.returncode:
        sys.exit(done.stderr)
    return done


def run_driver(args: argparse.Namespace, prompt: str, repeats: int) -> "subprocess.CompletedProcess[str]":
    options = ("-x", PROGRAM, "-d", args.device, "-n", NEW_TOKENS, "-r", repeats)
    return run(args.build / "examples" / "gpt2", *options, args.folder, prompt)


def cache_shapes(weights: dict[str, Any]) -> dict[str, tuple[int, int, int]]:
    layers = sum(name.endswith("ln_1.weight") for name in weights)
    shape = (weights["wte.weight"].shape[1] // HEAD_WIDTH, CONTEXT, HEAD_WIDTH)
    return {f"{kind}{i}": shape for i in range(layers) for kind in ("keys", "values")}


def read_weights(folder: Path) -> dict[str, Any]:
    path = folder / "model.safetensors"
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(size))
    header.pop("__metadata__", None)
    return {
        name: np.memmap(path, "<f4", "r", 8 + size + at["data_offsets"][0], tuple(at["shape"]))
        for name, at in header.items()
    }


def jax_model(jax: Any) -> Any:
    """gpt2.xir is Python, given the right names."""
    names = {
        name: getattr(jax.numpy, name) for name in ("square", "arange", "where", "swapaxes", "argmax", "inf")
    }
    names |= {name: getattr(jax.lax, name) for name in ("rsqrt", "dynamic_update_slice")}
    names |= {name: getattr(jax.nn, name) for name in ("softmax", "gelu")}
    exec("from __future__ import annotations\n" + PROGRAM.read_text(), names)  # noqa: S102

    def step(tokens: Any, start: Any, weights: Any, cache: Any) -> Any:
        names["length"] = len(tokens)
        return names["main"](tokens, start, weights, cache)

    return jax.jit(step, donate_argnames="cache")


def time_jax(args: argparse.Namespace) -> list[float]:
    """Milliseconds, in the driver's order: compiling and running the prompt, then a further token."""
    os.environ["JAX_PLATFORMS"] = args.device
    jax = importlib.import_module("jax")
    jax.config.update("jax_default_matmul_precision", "highest")
    weights = jax.tree.map(jax.numpy.array, read_weights(args.folder))
    cache = {name: jax.numpy.zeros(shape) for name, shape in cache_shapes(weights).items()}
    prompt, passes, compile_ms = np.full(PROMPT_TOKENS, THE, np.int32), [], []
    for tokens in (prompt, prompt[:1]):
        start = time.perf_counter()
        passes.append(jax_model(jax).lower(tokens, np.int32(0), weights, cache).compile())
        compile_ms.append((time.perf_counter() - start) * 1e3)

    prompt_ms, token_ms = [], []
    for _ in range(args.repeats):
        tokens, position, marks = prompt, 0, [time.perf_counter()]
        for turn in range(NEW_TOKENS):
            result = passes[min(turn, 1)](tokens, np.int32(position), weights, cache)
            position += len(tokens)
            tokens, cache = np.asarray(result["next"])[None], result["cache"]
            marks.append(time.perf_counter())
        prompt_ms.append((marks[1] - marks[0]) * 1e3)
        token_ms.append((marks[-1] - marks[1]) * 1e3 / (NEW_TOKENS - 1))
    return [compile_ms[0], min(prompt_ms), compile_ms[1], min(token_ms)]


def race(args: argparse.Namespace) -> None:
    report = run_driver(args, " the" * PROMPT_TOKENS, args.repeats).stderr
    ours = [float(ms) for ms in re.findall(r"in (\S+) ms", report)]
    rows = ("compile, prompt", "prompt of 128", "compile, token", "each further token")
    print(f"{'ms on ' + args.device:20}{'xjit':>10}{'JAX':>10}{'faster':>10}")
    for row, xjit, jax in zip(rows, ours, time_jax(args), strict=True):
        print(f"{row:20}{xjit:10.2f}{jax:10.2f}{jax / xjit:9.2f}x")


def xjit_logits(args: argparse.Namespace, tokens: Any) -> Any:
    shapes = cache_shapes(read_weights(args.folder))
    cache: dict[str, Any] = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    with tempfile.TemporaryDirectory() as scratch:
        np.save(f"{scratch}/tokens.npy", tokens)
        np.savez(f"{scratch}/cache.npz", **cache)
        run(
            *(args.build / "xjit", "run", PROGRAM, "-d", args.device),
            *("-i", f"weights={args.folder}/model.safetensors", "-i", "start=0"),
            *("-i", f"tokens={scratch}/tokens.npy", "-i", f"cache={scratch}/cache.npz"),
            *("--set", f"LOGITS={len(tokens)}", "-o", f"{scratch}/out.npz"),
        )
        return np.load(f"{scratch}/out.npz")["logits"]


def check(args: argparse.Namespace) -> None:
    transformers = importlib.import_module("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(args.folder)
    for prompt in PROMPTS:
        given = tokenizer(prompt, return_tensors="pt")
        tokens = model.generate(**given, max_new_tokens=NEW_TOKENS, do_sample=False)
        wanted = model(tokens).logits[0].detach().numpy()
        error = np.abs(xjit_logits(args, tokens[0].numpy()) - wanted).max()
        text = tokenizer.decode(tokens[0], skip_special_tokens=True, clean_up_tokenization_spaces=False)
        same = run_driver(args, prompt, 1).stdout == text + "\n"
        print(
            f"logits differ by at most {error:.1e}; the text {'is the same' if same else 'differs'}: {text!r}"
        )
        if not (same and error <= LOGIT_TOLERANCE):
            sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="holds the files of openai-community/gpt2")
    parser.add_argument("--build", type=Path, default=PROGRAM.parent.parent / "build")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--check", action="store_true")
    args = parser.parse_args()
    (check if args.check else race)(args)


if __name__ == "__main__":
    main()
