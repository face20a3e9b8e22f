"""Each package runs the digits model, outside the checkout."""

import re
import shlex
import shutil
import sys
import tarfile
import zipfile

import pytest
from sard_build import BUILD, run, shared_libraries
from sard_command import DIGITS, ROOT

pytestmark = pytest.mark.packaging

MODEL = DIGITS / "digits.onnx"
# `make wheel` leaves these.
DIST, TOOLS = ROOT / "dist", ROOT / "build" / "manylinux" / "tools"
BOTH_DIGITS = re.compile(r"float\[1, 10\].*Digit 0,.*Digit 6,", re.S)
ON_EVERY_MACHINE = {
    "libc.so.6",
    "libm.so.6",
    "libgcc_s.so.1",
    "libstdc++.so.6",
    "libpthread.so.0",
    "libdl.so.2",
}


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


USE_MODULE = """
import sys, numpy, sard
image = numpy.zeros((1, 1, 8, 8), numpy.float32)
image[0, 0, :, 3:5] = 1
print(sard.Session(sys.argv[1]).run(None, {"image": image})[0].argmax())
"""


def assert_installs_and_runs(requirement, folder, python=sys.executable, **variables):
    venv = folder / "venv"
    run(python, "-m", "venv", venv)
    run(venv / "bin" / "pip", "install", requirement, cwd=folder, **variables)
    assert run(venv / "bin" / "python", "-c", USE_MODULE, MODEL, cwd=folder) == "1\n"
    assert_command_classifies(venv / "bin" / "sard")
    assert "--batch-size" in run(venv / "bin" / "sard-score", "--help")
    assert "--temperature" in run(venv / "bin" / "sard", "chat", "--help")
    asks = "import importlib.metadata as m; print(m.version('onnxruntime'))"
    (folder / "asks.py").write_text(asks)
    assert run(venv / "bin" / "python", "-m", "sard.onnxruntime", "asks.py", cwd=folder)[:2] == "1."
    (module,) = venv.glob("lib/*/site-packages/sard/_core*.so")
    assert (module.parent / "NOTICES.txt").exists()
    library = module.parent / "onnxruntime" / "lib" / "libonnxruntime.so"
    for place in (library, library.parents[1] / "capi" / library.name):
        assert_stands_in_for_onnxruntime(place, module.parent)
    for binary in (module, module.parent / "bin" / "sard", library):
        libraries = shared_libraries(binary).items()
        outside = {name for name, path in libraries if not path.is_relative_to(module.parent)}
        assert outside <= ON_EVERY_MACHINE
    return module.parent


def test_pip_install_in_the_checkout(tmp_path):
    assert_installs_and_runs(ROOT, tmp_path)


def test_pip_install_from_a_git_url(tmp_path):
    assert_installs_and_runs(f"git+{ROOT.as_uri()}", tmp_path)


def test_the_sdist_names_the_libraries_that_are_missing(tmp_path):
    (sdist,) = DIST.glob("sard-*.tar.gz")
    nowhere = f"-DCMAKE_FIND_ROOT_PATH={tmp_path} -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"
    with pytest.raises(AssertionError) as failure:
        options = ["--no-deps", "--no-cache-dir", "-w", tmp_path]
        run(sys.executable, "-m", "pip", "wheel", *options, sdist, CMAKE_ARGS=nowhere)
    for package in ("libhwy-dev", "libre2-dev", "libtiff-dev"):
        assert f"), in {package}" in str(failure.value)


def test_the_sdist_has_every_source():
    (sdist,) = DIST.glob("sard-*.tar.gz")
    with tarfile.open(sdist) as archive:
        packed = {name.split("/", 1)[1] for name in archive.getnames()}
    assert packed == {"PKG-INFO", *run("git", "ls-files", cwd=ROOT).splitlines()}


@pytest.mark.parametrize(("version", "tags"), [("3.11", "cp311-cp311"), ("3.12", "cp312-abi3")])
def test_a_published_wheel_runs_the_readme_with_no_compiler(version, tags, tmp_path):
    (wheel,) = DIST.glob(f"sard-*-{tags}-manylinux_2_28_x86_64.whl")
    with zipfile.ZipFile(wheel) as files:
        binaries = {name for name in files.namelist() if files.read(name).startswith(b"\x7fELF")}
        # Only the engine knows the names of the operators.
        engines = {name for name in binaries if b"GroupQueryAttention" in files.read(name)}
    assert engines == {"sard/libsard.so.0"}
    assert len(binaries) == 5  # With the module, the command, and libonnxruntime twice.

    scripts = tmp_path / "venv" / "bin"
    python = TOOLS / f"python{version}" / "bin" / "python"
    package = assert_installs_and_runs(wheel, tmp_path, python, PATH=scripts)
    shutil.copytree(DIGITS, tmp_path, dirs_exist_ok=True)
    commands = example("../README.md", "sh")
    run(shutil.which("sh"), "-ec", commands, cwd=tmp_path, PATH=scripts)
    assert "dagre" in (tmp_path / "report.html").read_text()

    # The loader and the libraries of glibc 2.28, and the C++ library of GCC 8.
    glibc = TOOLS / "gcc" / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
    old = [glibc / "ld-2.28.so", "--library-path", f"{glibc}:{TOOLS / 'old' / 'lib'}"]
    assert "seven" in run(
        *old, package / "bin" / "sard", *commands.split("\n")[0].split()[1:], cwd=tmp_path
    )
    asks = USE_MODULE + "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"
    printed = run(
        *old, python, "-c", asks, MODEL, PYTHONPATH=package.parent, PYTHONHOME=python.parents[1]
    )
    assert printed == "1\nglibc 2.28\n"
