"""The table of functions, and the symbols that lead to it."""

import ctypes as c
import re
import sys
from pathlib import Path

import pytest
from ort_client import (
    HANDLE,
    NEWEST,
    NO_SUCH_FILE,
    NOT_IMPLEMENTED,
    OURS,
    SIZE,
    SLOTS,
    SOURCES,
    TEXT,
    THEIRS,
    Status,
    at,
)
from sard_build import BUILD, run


def slots_in(pattern):
    return set(re.findall(pattern, "".join(x.read_text() for x in SOURCES.glob("*.cc"))))


DEFINED = slots_in(r"SARD_ORT_(?:FUNCTION\(|PLAIN\([^,]+,\s+)(\w+)")
DEFINED |= {f"Release{kind}" for kind in slots_in(r"SARD_ORT_RELEASE\((\w+)")}
LISTED = slots_in(r"Slot::(\w+)") - DEFINED
NULLS = [None] * 12


def test_every_version_has_the_whole_table(api):
    assert api.version.startswith("1.") and int(api.version.split(".")[1]) >= NEWEST
    assert all(api.table.values())
    assert len({api.get_api(version) for version in range(11, NEWEST + 1)}) == 1
    assert api.plain(TEXT, "GetBuildInfoString")


def test_a_later_version_is_refused_aloud(ours, capfd):
    assert ours.get_api(NEWEST + 1) is None
    assert f"asks for version {NEWEST + 1}" in capfd.readouterr().err


def test_a_missing_function_names_itself(ours):
    missing = set(SLOTS) - DEFINED - LISTED
    assert {"CreateCustomOpDomain", "SetGlobalDenormalAsZero", SLOTS[-1]} <= missing
    for name in missing:
        with pytest.raises(Status, match=f"^sard's {name}: this function is not impl") as error:
            getattr(ours, name)(*NULLS)
        assert error.value.code == NOT_IMPLEMENTED


def test_no_function_crashes_on_null(ours):
    for name in LISTED:
        assert ours.plain(HANDLE, name, *NULLS) is None
    for name in DEFINED:
        ours.plain(None, name, *NULLS)
    with pytest.raises(Status, match=r"GetDimensionsCount: argument 2 \(out\) is null"):
        ours.GetDimensionsCount(ours.CreateTensorTypeAndShapeInfo(HANDLE), None)


@pytest.mark.parametrize("name", ["ModelEditor", "Compile", "Interop", "ModelPackage"])
def test_a_further_table_refuses(ours, theirs, name):
    assert theirs.plain(HANDLE, f"Get{name}Api")
    for function in at(ours.plain(HANDLE, f"Get{name}Api"), HANDLE, 64):
        with pytest.raises(Status, match=f"Get{name}Api: .* is not implemented"):
            ours.check(c.CFUNCTYPE(HANDLE)(function)())


def test_the_last_slot_is_in_its_place(theirs):
    assert SLOTS[-1] == "EpDevice_GetMemoryCapacity"
    device = at(theirs.GetEpDevices(theirs.env, HANDLE, SIZE)[0], HANDLE, 1)[0]
    with pytest.raises(Status, match="memory capacity"):
        theirs.EpDevice_GetMemoryCapacity(device, 0, None, None)


def test_a_status_of_the_callers(api):
    with pytest.raises(Status, match=r"^mine$") as error:
        api.check(api.plain(HANDLE, "CreateStatus", NO_SUCH_FILE, "mine"))
    assert error.value.code == NO_SUCH_FILE


def test_the_symbols_are_those_of_onnx_runtime():
    def functions(library):
        return set(re.findall(r" [^A] (\w+)", run("nm", "-D", "--defined-only", library)))

    assert functions(OURS) == functions(THEIRS)


def test_the_python_package_has_it_where_programs_look():
    printed = run(
        sys.executable, "-m", "sard.onnxruntime", "--library", PYTHONPATH=BUILD / "python"
    )
    assert OURS.samefile(printed.strip())
    # onnxruntime-genai finds it so.
    program = "import sard.onnxruntime as o; o.install(); "
    program += "import onnxruntime; print(onnxruntime.__path__[0])"
    package = run(sys.executable, "-c", program, PYTHONPATH=BUILD / "python").strip()
    (found,) = Path(package).glob("capi/libonnxruntime.so*")
    assert OURS.samefile(found)


CLIENT = """
#include <stdio.h>
struct Base { void* get_api; const char* (*get_version)(void); };
const struct Base* OrtGetApiBase(void);
int main(void) {
  const char* (*const* table)(void) = ((void* (*)(unsigned))OrtGetApiBase()->get_api)(15);
  return puts(table[%d]()) < 0;
}
"""


@pytest.mark.parametrize("variable", ["LD_PRELOAD", "LD_LIBRARY_PATH"])
def test_a_program_that_was_linked_against_onnx_runtime(tmp_path, variable):
    (tmp_path / "libonnxruntime.so.1").symlink_to(THEIRS)
    (tmp_path / "app.c").write_text(CLIENT % SLOTS.index("GetBuildInfoString"))
    run("cc", "app.c", "-o", "app", THEIRS, f"-Wl,-rpath,{tmp_path}", cwd=tmp_path)
    assert "OrtGetApiBase@VERS_1." in run("nm", "-D", tmp_path / "app")
    assert "sard" not in run(tmp_path / "app")
    place = OURS if variable == "LD_PRELOAD" else OURS.parent
    # With stderr, where the loader would warn of missing versions.
    assert run("sh", "-c", "./app 2>&1", cwd=tmp_path, **{variable: place}).startswith("sard ")
