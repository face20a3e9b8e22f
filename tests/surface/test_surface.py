"""What is public is a promise, so it changes only together with the lists in this folder.

After a deliberate change, rewrite them with `make surface`, and read the diff. A line may be added,
or gain a parameter that has a default. Any other change breaks someone's program.
"""

import ast
import difflib
import enum
import inspect
import os
import re
from pathlib import Path

import pytest
from sard_build import BUILD, run
from sard_command import sard as command

import sard
import sard.backend
import sard.generation
import sard.scoring

SHORT_NAMES = {
    "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >": "string",
    "std::basic_string_view<char, std::char_traits<char> >": "string_view",
    "[abi:cxx11]": "",
}


def symbols(library):
    """Weak ones come and go with the optimiser, but for types and our function templates."""
    for line in run("nm", "-DC", "--defined-only", BUILD / "lib" / library).splitlines():
        _, kind, name = line.split("@")[0].split(" ", 2)
        for long, short in SHORT_NAMES.items():
            name = name.replace(long, short)
        is_template = re.match(r"\S+ sard::\w+<[^()]*>\(", name)
        is_table = name.startswith(("vtable for", "typeinfo name for"))
        if (kind in "TDBR" and not is_table) or name.startswith("typeinfo for") or is_template:
            yield name


def signatures(function):
    """Without the types, whose spelling changes with Python's version."""
    if hasattr(function, "__nb_signature__"):
        for line, _, defaults in function.__nb_signature__:
            line = re.sub(r"\\(\d+)", lambda m, known=defaults: repr(known[int(m[1])]), line)
            arguments = ast.parse(f"{line.partition(' -> ')[0]}: ...").body[0].args
            for node in ast.walk(arguments):
                if isinstance(node, ast.arg):
                    node.annotation = None
            yield f"({ast.unparse(arguments)})"
    else:
        given = inspect.signature(function).parameters.values()
        bare = inspect.Signature([x.replace(annotation=x.empty) for x in given])
        yield re.sub(r" at 0x\w+", "", str(bare))


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").split(".")[0] == "sard"


def is_function(thing):
    return inspect.isfunction(thing) or hasattr(thing, "__nb_signature__")


def members(name, cls):
    bases = [base.__name__ for base in cls.__mro__[1:] if issubclass(base, Exception)]
    yield f"class {name}({', '.join(bases)})".removesuffix("()")
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{key} = {x.value!r}" for key, x in cls.__members__.items())
    found = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        found |= vars(base)
    for key, member in found.items():
        member = getattr(member, "__func__", member)
        if isinstance(member, cls) and issubclass(cls, enum.Enum):
            continue
        if is_function(member) and (key == "__init__" or not key.startswith("_")):
            yield from (f"{name}.{key}{text}" for text in signatures(member))
        elif not key.startswith("_") or hasattr(member, "__nb_signature__"):
            yield f"{name}.{key}"


def python():
    for module in (sard, sard.backend, sard.generation, sard.onnxruntime, sard.scoring):
        own = [k for k, x in vars(module).items() if is_ours(x) and x.__module__ == module.__name__]
        for key in getattr(module, "__all__", [k for k in own if not k.startswith("_")]):
            name, thing = f"{module.__name__}.{key}", getattr(module, key)
            if inspect.isclass(thing):
                yield from members(name, thing)
            elif is_function(thing):
                yield from (name + text for text in signatures(thing))
            else:
                yield name


def command_line():
    for name in re.findall(r"^  (\w+) ", command("--help").split("Example:")[0], re.M):
        text = command(name, "--help").split("Example:")[0]
        yield re.search(r"[Uu]sage: (.*)", text)[1]
        for option in re.findall(r"^  (-\S+(?: [^\sa-z]\S*)?)(?:  | *$)", text, re.M):
            yield f"sard {name} {option}"


LISTS = {
    "libsard": lambda: symbols("libsard.so"),
    "libmenoh": lambda: symbols("libmenoh.so"),
    "python": python,
    "command-line": command_line,
}


@pytest.mark.parametrize("name", LISTS)
def test_the_surface_is_as_listed(name):
    path, lines = Path(__file__).with_name(f"{name}.txt"), sorted(set(LISTS[name]()))
    if os.environ.get("SARD_REWRITE_SURFACE"):
        path.write_text("\n".join(lines) + "\n")
    changes = difflib.unified_diff(path.read_text().splitlines(), lines, n=0, lineterm="")
    report = "\n".join(line for line in changes if not line.startswith(("@@", "---", "+++")))
    assert not report, f"If this is meant, run `make surface`:\n{report}"
