"""Judges the backend that GGML_BACKEND_PATH names, with llama.cpp's own programs. `check-llama-cpp` prepares them.

Usage: llama-cpp-judges.py PROGRAMS MODELS [JUDGE...]. MODELS is a folder with F16.gguf and text.txt.
"""

import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

DEVICE = "GemmTune0"
PROGRAMS, MODELS = map(Path, sys.argv[1:3])

# The chunks of 512 tokens that the perplexity is taken over, and how far it may lie from the CPU backend's.
CHUNKS = 32
TOLERANCE = 0.005

# The server's clients, the tokens over which its memory must stay flat once it is warm, and what counts as flat.
CLIENTS = 4
TOKENS = 10_000
GROWTH_MIB = 16


def output_of(program: str, *words: object) -> str:
    command = [str(PROGRAMS / program), *map(str, words)]
    return subprocess.run(command, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def model(name: str) -> Path:
    path = MODELS / f"{name}.gguf"
    if not path.exists():
        output_of("llama-quantize", MODELS / "F16.gguf", path, name)
    return path


def operations() -> bool:
    """Every case of test-backend-ops that the backend accepts must pass. Groups of cases run in parallel."""
    starts = ["hsk=[1-5]", "hsk=[6-9]", "type=f16", "type=f32", "type=bf16"]
    starts += [f"type_a={name}" for name in ["f16", "f32", "bf16", "i", "q4_0", "q4_[1K]", "q[23]", "q[56]", "q8"]]
    groups = [f"^{start}" for start in starts] + [f"^(?!{'|'.join(starts)})"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        logs = list(pool.map(lambda group: output_of("test-backend-ops", "-b", DEVICE, "-p", group), groups))
    cases = [case for log in logs for case in re.findall(r"^ *(?:\[.*\] .*?)?(\w+)\(.*\): (.*)$", log, re.MULTILINE)]
    every, passed = Counter(name for name, _ in cases), Counter(name for name, end in cases if "OK" in end)
    for name in sorted(passed):
        print(f"{name:28} {passed[name]:5} accepted and passed, of {every[name]}")
    print(f"{'All':28} {passed.total():5} accepted and passed, of {every.total()}")
    faults = [line for log in logs for line in log.splitlines() if "FAIL" in line or "gemm-tune: warning" in line]
    for fault in faults:
        print(fault)
    return not faults and all(re.search(f"Backend {DEVICE}: .*OK", log) for log in logs)


def perplexity() -> bool:
    """It must agree with the CPU backend's. The graph's only split is after the embedding, which the CPU keeps."""
    verdicts = []
    for name in ["F16", "Q8_0", "Q4_K_M"]:
        words = ["-m", model(name), "-f", MODELS / "text.txt", "-c", 512, "-b", 512, "--chunks", CHUNKS, "-lv", 4]
        logs = [output_of("llama-perplexity", *words, "--device", device) for device in (DEVICE, "none")]
        ours, theirs = (float(re.findall(r"Final estimate: PPL = ([\d.]+)", log)[0]) for log in logs)
        splits = max(map(int, re.findall(r"splits = (\d+)", logs[0])))
        print(f"{name:7} perplexity {ours:.4f}, on the CPU {theirs:.4f}: {ours / theirs - 1:+.2%}. {splits} splits")
        verdicts.append(abs(ours / theirs - 1) <= TOLERANCE and splits == 2)
    return all(verdicts)


def complete(port: int, prompt: str, tokens: int) -> Any:
    asked = {"prompt": prompt, "n_predict": tokens, "temperature": 0, "ignore_eos": True}
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/completion", json.dumps(asked).encode()) as reply:
        return json.load(reply)


def resident_mib(process: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def serve_clients(port: int, process: int) -> bool:
    text, served, sizes = (MODELS / "text.txt").read_text(), 0, []
    with ThreadPoolExecutor(CLIENTS) as pool:
        counting = [f"{start}, {start + 1}, {start + 2}, {start + 3}," for start in range(1, 1 + CLIENTS)]
        answers = [reply["content"] for reply in pool.map(lambda prompt: complete(port, prompt, 8), counting)]
        # The first third warms it up. Prompts and answers have many lengths, and so the batches have many sizes.
        while served < 1.5 * TOKENS:
            starts = [served + 61 * client for client in range(CLIENTS)]
            asked = pool.map(lambda at: complete(port, text[at : at + 40 + at % 600], 60 + at % 130), starts)
            served += sum(reply["tokens_predicted"] for reply in asked)
            sizes += [resident_mib(process)] if served >= TOKENS / 2 else []
    print(f"{CLIENTS} clients at once got {answers}. Over {TOKENS} tokens, {sizes[0]:.0f} MiB became {sizes[-1]:.0f}")
    counts_on = all(answer.startswith(f" {start + 4}, {start + 5}") for start, answer in enumerate(answers, 1))
    return counts_on and sizes[-1] - sizes[0] <= GROWTH_MIB


def server() -> bool:
    """llama-server must give several clients their own answers at once, with flat memory."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = ["-m", model("Q8_0"), "--device", DEVICE, "--port", port, "-np", CLIENTS, "-c", 4096, "--cache-ram", 0]
    with subprocess.Popen([str(PROGRAMS / "llama-server"), *map(str, words)], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                try:
                    complete(port, "Hello", 1)
                except OSError:
                    time.sleep(1)
                else:
                    return serve_clients(port, process.pid)
            return False
        finally:
            process.terminate()


JUDGES = {judge.__name__: judge for judge in (operations, perplexity, server)}
if unknown := set(sys.argv[3:]) - set(JUDGES):
    sys.exit(f"{unknown.pop()} is not one of {', '.join(JUDGES)}")
if failed := [name for name in sys.argv[3:] or JUDGES if not JUDGES[name]()]:
    sys.exit(f"These judges failed: {', '.join(failed)}")
