"""The stubs against the native module. mypy's stubtest cannot look into nanobind's functions."""

import ast
import re
from pathlib import Path

import pytest

import sard
from sard import _core

STUBS = ast.parse(Path(sard.__file__).with_name("_core.pyi").read_text())
CLASSES = [node for node in STUBS.body if isinstance(node, ast.ClassDef)]


def parameters(function):
    """Positional-only parameters count, and the others have names and maybe defaults."""
    given = function.args
    listed = [None] * len(given.posonlyargs) + [x.arg for x in given.args]
    return listed, len(given.defaults), bool(given.vararg), bool(given.kwarg)


def native_parameters(function):
    lines = (re.sub(r"\\\d+", "...", line) for line, *_ in function.__nb_signature__)
    return [parameters(ast.parse(f"{line.partition(' -> ')[0]}: ...").body[0]) for line in lines]


@pytest.mark.parametrize("scope", [STUBS, *CLASSES], ids=lambda x: getattr(x, "name", "module"))
def test_the_stubs_are_true(scope):
    native = vars(getattr(_core, scope.name) if scope in CLASSES else _core)
    members = [(getattr(x, "name", None) or x.target.id, x) for x in scope.body if is_member(x)]
    public = {name for name, _ in members if not name.startswith("_")}
    assert public == {name for name in native if not name.startswith("_")}
    for name, member in members:
        if not isinstance(member, ast.FunctionDef) or name in ("__new__", "__buffer__"):
            continue
        if "property" in map(ast.unparse, member.decorator_list):
            assert isinstance(native[name], property), name
        else:
            assert parameters(member) in native_parameters(native[name]), name


def is_member(node):
    return isinstance(node, ast.FunctionDef | ast.ClassDef | ast.AnnAssign)
