"""Each way of installing gives a tracer that needs neither the checkout nor its build folder."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import PROGRAMS, How
from tools.distribution import portable, rpm
from tools.packages import Conda, Debian, pypi
from tools.packages.debian import PATCHELF
from tools.project import LIBRARY, RELEASE, ROOT, ToolError, output_of

CMAKE = Conda("cmake", ["cmake=4.4.4", "make=4.4.1", "pkg-config=0.29.2"])
MANDOC = Debian("mandoc", ["mandoc"])
SHELLS = Conda("shells", ["fish=4.6.0", "zsh=5.9"])
PROGRAM = PROGRAMS / "installed.c"
CMAKE_LISTS = f"""
cmake_minimum_required(VERSION 3.16)
project(installed C)
find_package(rocsys-perfetto 0.1 REQUIRED)
add_executable(installed "{PROGRAM}")
target_link_libraries(installed rocsys-perfetto::rocsys-perfetto)
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """While they are in use, their build folder is elsewhere."""
    folder = tmp_path_factory.mktemp("packages")
    output_of(sys.executable, ROOT / "dev", "package", "-o", folder)
    aside = portable.TARGET.with_suffix(".aside")
    shutil.rmtree(aside, ignore_errors=True)
    portable.TARGET.rename(aside)
    yield folder
    aside.rename(portable.TARGET)


def install_debs(root, files):
    (root / "var/lib/dpkg").mkdir(parents=True, exist_ok=True)
    # The root is empty, so apt judges the dependencies, against this machine's packages.
    output_of("apt-get", "install", "--simulate", *files)
    forces = "--force-not-root,bad-path,depends"
    output_of("dpkg", f"--root={root}", "--log=/dev/null", forces, "--install", *files)
    return root / "usr"


def install_rpms(root, files):
    where = ["--dbpath", root / "database", "--prefix", root / "relocated"]
    rpm.run("rpm", "--install", "--nodeps", "--noplugins", *where, *files)
    return root / "relocated"


FORMATS = {"deb": install_debs, "rpm": install_rpms}


@pytest.fixture(scope="module", params=FORMATS)
def runtime(request, packages, tmp_path_factory):
    [file] = packages.glob(f"rocsys-perfetto[-_][0-9]*.{request.param}")
    return FORMATS[request.param](tmp_path_factory.mktemp("runtime"), [file])


@pytest.fixture(scope="module", params=FORMATS)
def development(request, packages, tmp_path_factory):
    both = sorted(packages.glob(f"*.{request.param}"))
    return FORMATS[request.param](tmp_path_factory.mktemp("development"), both)


@pytest.fixture(scope="module")
def venv(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    [wheel] = packages.glob("*-abi3-manylinux_2_28_x86_64.whl")
    [pip] = pypi.PIP.path.glob("usr/share/python-wheels/pip-*.whl")
    output_of(folder / "bin" / "python", pip / "pip", "install", "--no-index", wheel)
    return folder


def commit_a_copy(repository):
    """The checkout itself may be shallow, or differ from its last commit."""
    listed = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Copy"]):
        output_of(*git, *arguments, cwd=repository)


def seed_with_dependencies(target):
    """Saves compiling the Perfetto SDK again. Nothing of the project's own is copied."""
    for folder in ("build", "deps", ".fingerprint"):
        others = shutil.ignore_patterns("*rocsys*")
        shutil.copytree(RELEASE / folder, target / "release" / folder, ignore=others)


def traces_hip(machine, prefix, cache):
    """Through `run` and through `library`. Returns what that printed."""
    command, program = prefix / "bin" / "rocsys-perfetto", machine.build("kernels_then_wait.hip")
    how = {"how": How.UNTRACED, "env": {"XDG_CACHE_HOME": cache}}
    library = Path(machine.run(command, "library", **how).stdout.strip())
    assert not library.is_relative_to(ROOT)
    # The simulated driver is a preload too.
    preload = ["sh", "-c", 'ROCSYS_PERFETTO=1 LD_PRELOAD="$LD_PRELOAD $0" exec "$@"', library]
    for launcher in ([command, "run", "--"], preload):
        run = machine.run(*launcher, program, 3, **how)
        assert len(run.trace.slices("kernel_dispatch")) == 3
    return library


def is_marked(run):
    return [mark.name for mark in run.trace.slices("marker_api")] == ["installed"]


def test_cargo_install_from_git(machine, tmp_path):
    repository, target = tmp_path / f"rocsys-test-{os.getpid()}", tmp_path / "target"
    commit_a_copy(repository)
    seed_with_dependencies(target)
    install = ["cargo", "install", "--locked", "--git", repository.as_uri(), "rocsys-cli"]
    try:
        output_of(*install, "--root", tmp_path / "prefix", "--target-dir", target, cwd=tmp_path)
    finally:
        cargo_home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
        for folder in (repository, target, *cargo_home.glob(f"git/*/{repository.name}-*")):
            shutil.rmtree(folder)
    library = traces_hip(machine, tmp_path / "prefix", tmp_path / "cache")
    assert library.is_relative_to(tmp_path / "cache")


def test_a_runtime_package_traces_with_its_own_library(machine, runtime, tmp_path):
    library = traces_hip(machine, runtime, tmp_path / "cache")
    assert list(runtime.rglob("librocsys_perfetto.so.0")) == [library]
    assert not [*runtime.rglob("*.so"), *runtime.rglob("*.h"), *tmp_path.glob("cache")]
    configs = runtime / "share" / "rocsys-perfetto" / "ui-configs"
    output_of("diff", "--recursive", ROOT / "ui-configs", configs)


def test_a_runtime_package_has_the_licences_of_what_is_linked_in(runtime):
    [file] = [*runtime.glob("share/doc/*/copyright"), *runtime.glob("share/licenses/*/*")]
    text = file.read_text()
    assert text.startswith((ROOT / "LICENSE").read_text().strip())
    assert "\nperfetto-sdk-sys v1.4.0: Apache-2.0\n" in text
    assert "Apache License" in text and "\nproptest v" not in text


def test_each_subcommand_has_a_man_page(runtime):
    usage = output_of(runtime / "bin" / "rocsys-perfetto", "--help")
    subcommands = set(re.findall(r"^  ([a-z]+) ", usage, re.MULTILINE)) - {"help"}
    folder = runtime / "share" / "man" / "man1"
    expected = {"rocsys-perfetto.1.gz", *(f"rocsys-perfetto-{name}.1.gz" for name in subcommands)}
    assert {page.name for page in folder.iterdir()} == expected
    text = output_of(MANDOC.program("mandoc"), "-Tascii", folder / "rocsys-perfetto-run.1.gz")
    assert "--sources" in re.sub(".\b", "", text)


def test_bash_and_fish_complete_and_zsh_finds_its_function(runtime, tmp_path):
    share, shells = runtime / "share", SHELLS.path / "bin"
    env = {"HOME": tmp_path, "PATH": os.environ["PATH"]}

    def bash(*words):
        script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            [[ $(complete -p rocsys-perfetto) =~ -F\\ ([^ ]+) ]]
            "${BASH_REMATCH[1]}" "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
        file = share / "bash-completion" / "completions" / "rocsys-perfetto"
        return output_of("bash", "-c", script, file, "rocsys-perfetto", *words).split()

    assert bash("re") == ["report", "recover"]
    assert bash("run", "--sou") == ["--sources"]
    assert not bash("probe")

    file = share / "fish" / "vendor_completions.d" / "rocsys-perfetto.fish"
    script = "source $argv[1]; complete --do-complete 'rocsys-perfetto run --sou'"
    assert output_of(shells / "fish", "-c", script, file, env=env).startswith("--sources\t")

    [file] = share.glob("zsh/*/_rocsys-perfetto")
    script = "fpath+=$1; autoload compinit; compinit -uD; autoload +X $_comps[rocsys-perfetto]"
    script += "; functions $_comps[rocsys-perfetto]"
    assert "--sources" in output_of(shells / "zsh", "-fc", script, "zsh", file.parent, env=env)


def test_c_builds_through_pkg_config(host, development, tmp_path):
    [file] = development.rglob("rocsys-perfetto.pc")
    env = {**os.environ, "PKG_CONFIG_PATH": str(file.parent)}
    ask = [CMAKE.path / "bin" / "pkg-config", "--cflags", "--libs", "rocsys-perfetto"]
    output_of("cc", PROGRAM, "-o", tmp_path / "program", *output_of(*ask, env=env).split())
    env = {"LD_LIBRARY_PATH": file.parent.parent}
    assert is_marked(host.run(tmp_path / "program", how=How.UNTRACED, env=env))


def test_c_builds_through_cmake(host, development, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_LISTS)
    tools, build = CMAKE.path / "bin", tmp_path / "build"
    # On Debian, CMake does not look into another system's lib64.
    search = f"-DCMAKE_PREFIX_PATH={development};{development}/lib64/cmake"
    output_of(tools / "cmake", "-B", build, search, f"-DCMAKE_MAKE_PROGRAM={tools}/make", tmp_path)
    output_of(tools / "cmake", "--build", build)
    assert is_marked(host.run(build / "installed", how=How.UNTRACED))


def test_the_wheels_command_traces(machine, venv, tmp_path):
    traces_hip(machine, venv, tmp_path / "cache")


@pytest.mark.parametrize("under_run", [False, True], ids=["alone", "run"])
def test_the_wheels_module_traces(machine, venv, tmp_path, under_run):
    machine = machine.simulated().on("6.3")
    launcher = [venv / "bin" / "rocsys-perfetto", "run", "--"] if under_run else []
    python = [venv / "bin" / "python", PROGRAMS / "python_hip.py"]
    hip, env = machine.stack.libraries / "libamdhip64.so", {"XDG_CACHE_HOME": tmp_path}
    trace = machine.run(*launcher, *python, hip, how=How.UNTRACED, env=env).trace
    assert [one.name for one in trace.slices("marker_api") if one.tid] == ["fill"]
    assert len(trace.slices("memory_copy", "Fill")) == len(trace.counter("Filled")) == 1


def test_no_binary_needs_more_than_an_old_system_has(runtime, venv):
    commands = [prefix / "bin" / "rocsys-perfetto" for prefix in (runtime, venv)]
    libraries = [*runtime.rglob("*.so.0"), *venv.glob("lib/*/*/rocsys_perfetto/*.so*")]
    assert len(libraries) == 3
    for binary in commands + libraries:
        portable.check(binary)


def test_the_packaged_library_hides_its_cxx_runtime_as_the_tested_one_does(runtime):
    def exports(library):
        return output_of("nm", "-D", "--defined-only", "--just-symbols", library).split()

    assert exports(*runtime.rglob("*.so.0")) == exports(LIBRARY)


def test_the_check_names_what_an_old_system_lacks(host):
    flags = [f"-I{ROOT / 'include'}", "-Wl,-rpath,/somewhere"]
    program = host.build(PROGRAM, flags=flags, libs=[LIBRARY])
    with pytest.raises(ToolError, match=r"librocsys_perfetto.so.0, /somewhere, .*GLIBC_2.34"):
        portable.check(program)


def test_the_command_and_the_library_run_on_the_old_glibc(host, development, tmp_path):
    [library] = development.rglob("librocsys_perfetto.so")
    command, program = tmp_path / "rocsys-perfetto", tmp_path / "program"
    shutil.copy(development / "bin" / command.name, command)
    compiler = portable.compilers() / "cc"
    output_of(compiler, PROGRAM, f"-I{development}/include", "-o", program, library)
    glibc, patchelf = portable.sysroot() / "lib64", PATCHELF.path / "bin" / "patchelf"
    for file in (command, program):
        output_of(patchelf, "--set-interpreter", glibc / "ld-linux-x86-64.so.2", file)
        output_of(
            patchelf, "--force-rpath", "--set-rpath", f"{glibc}:{portable.GCC.path}/lib", file
        )
    how = {"how": How.UNTRACED, "env": {"XDG_CACHE_HOME": tmp_path}}
    run = host.run(command, "run", "--sources=+sample,+pthread", "--", program, **how)
    assert run.stdout == "2.28\n" and is_marked(run)
    assert "installed" in host.run(command, "convert", "--to=text", *run.traces, **how).stdout
