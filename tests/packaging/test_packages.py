"""Each package runs the digits model, outside the checkout."""

import re
import shlex
import shutil
import sys
import zipfile

import pytest
from sard_build import BUILD, cmake_cache, run, shared_libraries
from sard_command import DIGITS, ROOT

pytestmark = pytest.mark.packaging

MODEL = DIGITS / "digits.onnx"
BOTH_DIGITS = re.compile(r"float\[1, 10\].*Digit 0,.*Digit 6,", re.S)
ON_EVERY_MACHINE = {"libc.so.6", "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6"}


def example(page, language, index=0):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[index]


def assert_command_classifies(command):
    arguments = ["run", MODEL, "-i", DIGITS / "digit.png", "--labels", DIGITS / "labels.txt"]
    assert run(command, *arguments).splitlines()[2].endswith("seven")


ASK_ONNXRUNTIME = """
import ctypes as c, sys
base = c.CFUNCTYPE(c.POINTER(c.c_void_p))(("OrtGetApiBase", c.CDLL(sys.argv[1])))()
print(c.CFUNCTYPE(c.c_char_p)(base[1])().decode())
"""


def assert_stands_in_for_onnxruntime(library, root):
    assert re.search(r"SONAME +libonnxruntime\.so\.1\n", run("objdump", "-p", library))
    assert shared_libraries(library)["libsard.so.0"].is_relative_to(root)
    assert run(sys.executable, "-c", ASK_ONNXRUNTIME, library).startswith("1.")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def project(tmp_path):
    shutil.copy(MODEL, tmp_path)
    return tmp_path


def test_the_installed_command_finds_its_library(prefix):
    command = prefix / "bin" / "sard"
    assert shared_libraries(command)["libsard.so.0"].is_relative_to(prefix)
    assert_command_classifies(command)


def test_the_licences_of_the_libraries_are_installed(prefix):
    notices = (prefix / "share/doc/sard/NOTICES.txt").read_text()
    assert {"libre2-dev", "libhwy-dev", "libtiff-dev", "node-dagre-layout"} <= set(
        re.findall(r"^== (.+) ==$", notices, re.M)
    )


def build_with_cmake(project, prefix, script):
    (project / "CMakeLists.txt").write_text(script)
    run("cmake", "-S", project, "-B", project / "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", project / "out")
    return project / "out" / "app"


def test_the_cmake_project_of_the_cpp_page(prefix, project):
    (project / "app.cc").write_text(example("cpp.md", "cpp"))
    printed = run(build_with_cmake(project, prefix, example("cpp.md", "cmake")), cwd=project)
    assert printed.startswith('40 probabilities\nthere is no input "imag". Did you mean "image"?')
    assert (project / "smaller.onnx").exists()


def test_a_cmake_project_with_no_cpp(prefix, project):
    shutil.copy(DIGITS / "classify.c", project / "app.c")
    script = example("cpp.md", "cmake").replace("CXX", "C").replace("app.cc", "app.c")
    assert BOTH_DIGITS.search(run(build_with_cmake(project, prefix, script), MODEL))


def test_c_files_through_pkg_config(prefix, project):
    (package,) = prefix.rglob("sard.pc")
    flags = run("pkg-config", "--cflags", "--libs", "sard", PKG_CONFIG_PATH=package.parent)

    def compile_and_run(source):
        (project / "app.c").write_text(source)
        strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        run("cc", *strict, "app.c", "-o", "app", *shlex.split(flags), cwd=project)
        return run("./app", MODEL, cwd=project, LD_LIBRARY_PATH=package.parents[1])

    assert BOTH_DIGITS.search(compile_and_run((DIGITS / "classify.c").read_text()))
    assert compile_and_run(example("c.md", "c")).startswith("10 probabilities, from 0.")
    assert compile_and_run(example("c.md", "c", 1)).startswith("The sum is 2. Making ")


def test_the_debian_package(prefix, tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("sard_*.deb")
    depends = {d.split()[0] for d in run("dpkg-deb", "-f", package, "Depends").split(",")}
    assert {re.sub(r"-?\d+$", "", name) for name in depends} == {
        "libc",
        "libgcc-s",
        "libstdc++",
        "libre2",
    }
    assert "ldconfig" in run("dpkg-deb", "-I", package, "postinst")

    run("dpkg-deb", "-x", package, tmp_path / "root")
    usr = tmp_path / "root" / "usr"
    files = {path.relative_to(usr) for path in usr.rglob("*")}
    assert files == {path.relative_to(prefix) for path in prefix.rglob("*")}
    headers = {path.name for path in (ROOT / "include" / "sard").iterdir()}
    others = {"libsard.so", "libsard.so.0", "sard.pc", "sardConfig.cmake", "LICENSE"}
    assert headers | others <= {path.name for path in files}
    assert_command_classifies(usr / "bin" / "sard")
    # A distribution's own is in the folder above.
    (library,) = usr.rglob("libonnxruntime.so.1")
    assert library.parent.name == "sard"
    assert_stands_in_for_onnxruntime(library, usr)


def sharing_objects(base):
    """The environment in which a build under `base` finds the objects of BUILD in ccache.

    ccache makes the paths under its base relative to the build folder, and build/wheel is as deep
    as build/test. It also hashes the flags and the compiler's name, for which pip has its own.
    """
    cache = cmake_cache()
    return {
        "CCACHE_BASEDIR": base,
        "CXX": cache["CMAKE_CXX_COMPILER"],
        "CXXFLAGS": cache["CMAKE_CXX_FLAGS"],
        "CMAKE_ARGS": "-DCMAKE_COMPILE_WARNING_AS_ERROR="
        + cache.get("CMAKE_COMPILE_WARNING_AS_ERROR", "OFF"),
    }


USE_MODULE = """
import sys, numpy, sard
image = numpy.zeros((1, 1, 8, 8), numpy.float32)
image[0, 0, :, 3:5] = 1
print(sard.Session(sys.argv[1]).run(None, {"image": image})[0].argmax())
"""


def assert_installs_and_runs(requirement, folder, **variables):
    venv = folder / "venv"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin" / "pip", "install", requirement, cwd=folder, **variables)
    assert run(venv / "bin" / "python", "-c", USE_MODULE, MODEL, cwd=folder) == "1\n"
    assert_command_classifies(venv / "bin" / "sard")
    assert "--batch-size" in run(venv / "bin" / "sard-score", "--help")
    assert "--temperature" in run(venv / "bin" / "sard", "chat", "--help")
    (module,) = venv.glob("lib/*/site-packages/sard/_core*.so")
    assert (module.parent / "NOTICES.txt").exists()
    library = module.parent / "onnxruntime" / "lib" / "libonnxruntime.so"
    for place in (library, library.parents[1] / "capi" / library.name):
        assert_stands_in_for_onnxruntime(place, module.parent)
    for binary in (module, module.parent / "bin" / "sard", library):
        libraries = shared_libraries(binary).items()
        outside = {name for name, path in libraries if not path.is_relative_to(module.parent)}
        assert outside <= ON_EVERY_MACHINE


def test_the_wheel(tmp_path):
    # Without isolation, nanobind's headers keep their path, so the bindings are cached too.
    options = ["--no-deps", "--no-build-isolation", "-w", tmp_path]
    run(sys.executable, "-m", "pip", "wheel", *options, ".", cwd=ROOT, **sharing_objects(ROOT))
    (wheel,) = tmp_path.glob("sard-*.whl")
    assert_installs_and_runs(wheel, tmp_path)
    with zipfile.ZipFile(wheel) as files:
        binaries = {name for name in files.namelist() if files.read(name).startswith(b"\x7fELF")}
        # Only the engine knows the names of the operators.
        engines = {name for name in binaries if b"GroupQueryAttention" in files.read(name)}
    assert engines == {"sard/libsard.so.0"}
    assert len(binaries) == 6  # With the module, the command, RE2, and libonnxruntime twice.


def test_pip_install_from_a_git_url(tmp_path):
    # pip clones the last commit into TMPDIR.
    assert_installs_and_runs(
        f"git+{ROOT.as_uri()}", tmp_path, TMPDIR=tmp_path, **sharing_objects(tmp_path)
    )
