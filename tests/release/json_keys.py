"""json_keys.py XJIT: prints the path and the type of every key in the command's JSON."""

import json
import subprocess
import sys
from pathlib import Path

Path("keys.xir").write_text(
    "def main(x: f32[40, 40]):\n    return exp(barrier(x @ x) * 3), linalg.qr(x)[1]\n"
)
COMMANDS = [
    "run keys.xir -d cpu --random-inputs",
    "bench keys.xir -d cpu --seconds 0.01 --kernels",
    "explain keys.xir -d cpu",
    "compare keys.xir -d cpu --seconds 0.01 --compute f16 --blame",
    "compare keys.xir -d cpu --seconds 0.01 --precision full,bf16 --budget 0.5",
    "devices",
    "doctor",
    "cache",
]


def paths(value, path):
    if isinstance(value, dict):
        return {p for key, item in value.items() for p in paths(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {f"{path} list"} | {p for item in value for p in paths(item, f"{path}[]")}
    return {f"{path} {type(value).__name__}".replace(" float", " number").replace(" int", " number")}


found = set()
for command in COMMANDS:
    done = subprocess.run([sys.argv[1], *command.split(), "--json"], stdout=subprocess.PIPE, check=False)
    found |= paths(json.loads(done.stdout), command.split()[0])
print(*sorted(found), sep="\n")
