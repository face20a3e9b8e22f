"""The dynamic symbol table of libsard.so, which is a promise for ever."""

import re

import pytest
from sard_build import BUILD, run
from sard_command import ROOT

LIBRARY = BUILD / "lib" / "libsard.so"
HEADERS = ROOT / "include" / "sard"


@pytest.fixture(scope="module")
def symbols():
    """The plain name of each, by its mangled one."""

    def names(*options):
        listing = run("nm", "-D", "--defined-only", "--no-sort", "-j", *options, LIBRARY)
        return [line for line in listing.splitlines() if not re.fullmatch(r"SARD_0\S*", line)]

    mangled = names()
    assert all(name.endswith("@@SARD_0") for name in mangled)
    return {m.split("@")[0]: p.split("@")[0] for m, p in zip(mangled, names("-C"), strict=True)}


def test_the_library_is_versioned():
    assert re.search(r"SONAME +libsard\.so\.0\n", run("objdump", "-p", LIBRARY))


def test_the_c_functions_are_those_of_the_header(symbols):
    declared = re.findall(r"^SARD_API .*?(sard_\w+)\(", (HEADERS / "sard.h").read_text(), re.M)
    assert {name for name in symbols if not name.startswith("_Z")} == set(declared)


def test_every_other_symbol_is_of_the_public_cpp_api(symbols):
    text = "".join(path.read_text() for path in HEADERS.glob("*.h"))
    public = set(re.findall(r"SARD_API [^(;{]*?(\w+)(?:\(| [{:])", text))
    strays = []
    for mangled, plain in symbols.items():
        if not mangled.startswith("_Z") or re.match(r"sard::operator\W", plain):
            continue
        name = re.match(r"_Z(?:T[ISV])?NK?4sard(\d+)(\w+)", mangled)
        is_private_state = re.match(r"sard::\w+::State::", plain)
        if not name or name[2][: int(name[1])] not in public or is_private_state:
            strays.append(plain)
    assert strays == []


def test_the_base_of_the_errors_has_one_identity(symbols):
    # libstdc++ matches its subclasses by name. The example of docs/cpp.md catches one.
    assert {"typeinfo for sard::Error", "vtable for sard::Error"} <= set(symbols.values())
