"""abi.py OLD_HEADER NEW_HEADER LIBRARY: fails unless all that the old header declares is the same in the new."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

old, new, library = sys.argv[1:]


def gcc(header, source, *flags):
    Path("abi.c").write_text(source)
    subprocess.run(["gcc", "-Werror", "-include", header, "abi.c", *flags], check=True)


def declarations(header):
    """The enumerators, and each struct's fields."""
    text = re.sub(r"/\*.*?\*/", "", Path(header).read_text(), flags=re.S)
    enumerators = re.findall(r"XJ_\w+", "".join(re.findall(r"typedef enum \w+ {(.*?)}", text, re.S)))
    structs = {}
    for name, body in re.findall(r"typedef struct (\w+) {(.*?)\n}", text, re.S):
        body = re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", body, flags=re.S)
        structs[name] = re.findall(r"\b([a-z]\w*)(?:\[\w+\])?[,;]", body)
    return enumerators, structs


def evaluate(header, expressions):
    prints = "".join(f'__builtin_printf("%ld\\n", (long)({e}));' for e in expressions)
    gcc(header, f"int main(void) {{ {prints} }}", "-o", "abi")
    return dict(zip(expressions, map(int, subprocess.check_output("./abi").split()), strict=True))


# A prototype that has changed conflicts with its old self.
gcc(old, "", "-fsyntax-only", "-aux-info", "prototypes")
prototypes = re.findall(r"extern .*\bxj_\w+ \(.*;", Path("prototypes").read_text())
gcc(new, "\n".join(prototypes), "-fsyntax-only")
loaded = ctypes.CDLL(library)
for name in re.findall(r"(xj_\w+) \((?!\*)", "\n".join(prototypes)):
    assert hasattr(loaded, name), f"{name} is no longer exported"

enumerators, structs = declarations(old)
assert len(prototypes) > 200 and len(enumerators) > 50 and len(structs) > 10
facts = enumerators + [f"sizeof({name})" for name, fields in structs.items() if fields[0] != "size"]
for name, fields in structs.items():
    facts += [f"offsetof({name}, {f})" for f in fields] + [f"sizeof((({name} *)0)->{f})" for f in fields]
then, now = evaluate(old, facts), evaluate(new, facts)
assert then == now, [fact for fact in facts if then[fact] != now[fact]]

# An old caller leaves anything in a struct's padding, so a new field must start past it.
sizes = evaluate(old, [f"sizeof({name})" for name in structs])
for name, fields in declarations(new)[1].items():
    added = [f"offsetof({name}, {f})" for f in fields if name in structs and f not in structs[name]]
    for field, offset in evaluate(new, added).items() if added else []:
        assert offset >= sizes[f"sizeof({name})"], f"{field} lies in the old struct's padding"
