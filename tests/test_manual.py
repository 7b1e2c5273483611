"""Every command of the manual is run, here or by the test that is named for it, and links resolve.

The commands of one block run in order, as written, in a folder that holds what they name.
"""

import re
import shlex
import shutil
import signal
import sys
import venv
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest

from harness import PROGRAMS, How, Machine, Trace
from harness.machine import Simulation
from manual import PAGES, Page
from test_mpi import LOCAL, OPEN_MPI, on_loopback
from tools import rocm
from tools.project import COMMAND, RELEASE, ROOT, output_of
from tools.traced import PERFETTO, private_traced

# What nothing runs as it is written, and why. The flags of `./dev` are still checked.
NOT_RUN = {
    r"\./dev test --real-gpu": "needs an AMD GPU",
    r"\./dev pytest --rocm /opt/rocm ": "needs an installation with rocprofiler-sdk",
    r"cat /opt/rocm/share/rocprofiler-sdk/": "needs an installation with rocprofiler-sdk",
    r"cargo bench ": "only measures",
    r"sudo (apt|dnf) install ": "changes the system; tests/test_install.py uses dpkg and rpm",
}
# What cannot run here, and the step or test that runs it.
ELSEWHERE = {
    r"\./dev (test|pytest|lint)\b": ".ci/run",
    r"cargo build ": ".ci/run",
    r"cargo install\b": "tests/test_install.py::test_cargo_install_from_git",
    r"\./dev package": "tests/test_install.py::packages",
    r"pip install rocsys_perfetto-": "tests/test_install.py::venv",
    r"cc app\.c \$\(pkg-config ": "tests/test_install.py::test_c_builds_through_pkg_config",
    r"\./dev demo": "tests/test_examples.py::demo",
    r"\./dev sql": "tests/test_examples.py::test_dev_sql_queries_a_trace",
    r"\./dev screenshot": "tests/test_examples.py::test_dev_screenshot_draws_a_stretch",
    r"\./dev bench": "tests/test_bench.py::test_each_row_measures",
    r"perf record .*rerun\.sh": "tests/test_bench.py::test_a_kept_run_can_be_repeated",
    r"\./dev stress --long": "tests/test_long_runs.py",
    r"\./dev stress": "tests/test_death.py",
    r"\./dev tables": "tests/test_api_tables.py::test_tables_are_made_from_nothing",
    r"trace_processor_shell ": "tests/test_ui_configs.py::test_the_queries_agree_with_the_slices",
    r"rocsys-perfetto doctor --counters": (
        "tests/test_counters.py::test_doctor_lists_what_the_gpu_offers"
    ),
}
STAND_INS = ("srun", "torchrun", "vllm", "ssh", "browser")

# How many traces a command leaves, where that is not one for each process that it asks for.
TRACES = {"--ranks 0,2-3": 3, "--backend system": 0}
PROCESSES = r"(?:-n|--nproc-per-node|--tensor-parallel-size) (\d+)"
RECORDS = r"rocsys-perfetto run |ROCSYS_PERFETTO=1 |^perfetto "


def is_listed(command):
    return any(re.match(pattern, command) for pattern in [*NOT_RUN, *ELSEWHERE])


def blocks_to_run():
    for page in PAGES:
        for number, block in enumerate(page.blocks, 1):
            if commands := [command for command in block if not is_listed(command)]:
                yield pytest.param(commands, id=f"{page.path.stem}-{number}")


class Stock:
    """The programs and traces that the commands name."""

    def __init__(self, machine):
        self.machine, self.bin = machine, machine.folder / "bin"
        own, mpi = machine.stack.toolchain(), OPEN_MPI.toolchain
        toolchain = replace(
            own, flags=[*own.flags, *mpi.flags], link_flags=[*own.link_flags, *mpi.link_flags]
        )
        libs = [machine.build("roctx/rocprofiler-sdk-roctx.c", shared=True)]
        self.app = machine.build("manual/app.hip", libs=libs, toolchain=toolchain)
        library = machine.build("manual/app.hip", shared=True, libs=libs, toolchain=toolchain)

        self.bin.mkdir()
        for name in STAND_INS:
            self._add(name, sys.executable, "-B", PROGRAMS / "manual/stand_ins.py", name)
        for name in ("mpirun", "mpiexec"):
            self._add(name, OPEN_MPI.environment.path / "bin" / name, *OPEN_MPI.options)
        self._add("python3", sys.executable)
        self._add("perfetto", PERFETTO.program("perfetto"))
        self.env = LOCAL | {
            "PATH": f"{self.bin}:{RELEASE}:/usr/bin:/bin",
            "APP_LIBRARY": library,
            "BROWSER": self.bin / "browser",
            "SSH_CONNECTION": "",
        }
        job = [*on_loopback(), "mpirun", "-n", 4, self.app]
        self.job = machine.run(*job, env=self.env, settings={"output": "rank-%rank%"})

    def _add(self, name, *command):
        (self.bin / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        (self.bin / name).chmod(0o755)

    def provide(self, word, folder):
        """Makes what a word of a command names, if it is an input."""
        path = folder / word
        match word.rstrip("/").split("/"):
            case [".", "app" | "program"]:
                path.symlink_to(self.app)
            case ["train.py"]:
                shutil.copy(PROGRAMS / "manual/train.py", path)
            case ["ui-configs" | "target" as top, *_]:
                (folder / top).symlink_to(ROOT / top)
            case ["traces" | "earlier"]:
                shutil.copytree(self.job.folder, path)
            case ["app.pftrace"]:
                shutil.copy(self.job.traces[0], path)
            case ["killed.pftrace"]:
                shutil.copy(self._killed(), path)
            case ["killed"]:
                path.mkdir()
                shutil.copy(self._killed(), path)
            case [".venv"]:
                venv.create(path, symlinks=True)
                [packages] = path.glob("lib/python*/site-packages")
                (packages / "torch").mkdir()
                (packages / "torch/lib").symlink_to(self.machine.stack.libraries)

    def _killed(self):
        process = self.machine.start(self.app)
        process.wait_for("step of")
        process.wait_for(lambda: any(trace.stat().st_size for trace in process.traces))
        process.signal(signal.SIGKILL)
        return process.wait().traces[0]


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    with ExitStack() as cleanup:
        yield Stock(Machine(rocm.DEFAULT, Simulation(), tmp_path_factory.mktemp("manual"), cleanup))


def processes_of(command):
    return int(asked[1]) if (asked := re.search(PROCESSES, command)) else 1


def outputs_of(command):
    return re.findall(r" (?:-o|--log) '?([^\s'%]+)'?(?= |$)", command)


class Terminal:
    """Types commands into one folder, and judges what each leaves."""

    def __init__(self, stock, machine, traced):
        self.stock, self.machine, self.traced = stock, machine, traced
        self.folder = machine.folder / "work"
        self.folder.mkdir()
        self.seen, self.job = set(), None

    def type(self, command):
        for word in set(command.split()) - set(outputs_of(command)):
            if re.fullmatch(r"[\w./-]+", word) and not (self.folder / word).exists():
                self.stock.provide(word, self.folder)
        self.seen |= self._traces()
        if command.endswith("&"):
            self._start_job(command.removesuffix("&"))
            return
        if self.job:
            command = command.replace("$!", str(self.job.pid))
        self._judge(command, self._start(command).wait(), self._traces() - self.seen)
        if re.search(r"control \d+ start", command):
            before = self._steps()
            self.job.wait_for(lambda: all(self._steps()[pid] > n + 1 for pid, n in before.items()))

    def close(self):
        if self.job:
            self._judge(self.job_command, self.job.wait(), self._traces() - self.before_job)

    def _traces(self):
        return set(self.folder.rglob("*.pftrace"))

    def _steps(self):
        return Counter(re.findall(r"step of (\d+)\n", self.job.stdout))

    def _start(self, command):
        # A network of its own keeps MPI on loopback, and leaves `view` its port.
        network = on_loopback() if re.search(r"\b(mpirun|mpiexec|view)\b", command) else []
        machine = self.machine
        if "rocsys-simgpu" in command:
            machine = replace(machine, simulation=None)
        shell = ["env", "-C", self.folder, "bash", "-c", command]
        env = self.stock.env | self.traced.env | {"HOME": self.folder}
        return machine.start(*network, *shell, how=How.UNTRACED, env=env)

    def _start_job(self, command):
        self.job_command, self.before_job = command, self._traces()
        if command.startswith("perfetto "):
            self.traced.start()
            self.job = self._start(command)
            self.job.wait_for(lambda: any(trace.stat().st_size for trace in self._traces()))
        else:
            self.job = self._start(command)
            self.job.wait_for(lambda: len(self._steps()) == processes_of(command))

    def _judge(self, command, run, traces):
        assert run.status == (-signal.SIGINT if "perfetto view " in command else 0), str(run)
        for output in outputs_of(command):
            assert (self.folder / output).exists(), str(run)
        if re.search(RECORDS, command):
            special = [count for flag, count in TRACES.items() if flag in command]
            assert len(traces) == (special or [processes_of(command)])[0], str(run)
            # The program ends long before a window that is delayed.
            if traces and "--delay" not in command:
                assert Trace(max(traces)).slices("kernel_dispatch", "work"), str(run)
        elif re.search(r"perfetto (merge|cut) ", command):
            [output] = traces
            assert Trace(output).slices(), str(run)
        if re.search(r"\bview\b", command):
            viewed = (self.folder / "viewed").read_bytes()
            assert viewed in [trace.read_bytes() for trace in self._traces()], str(run)
        elif "perfetto report " in command:
            assert "work" in run.stdout, str(run)
        elif command.startswith("source "):
            assert not run.stderr, str(run)
        elif "perfetto man " in command:
            assert list(self.folder.rglob("rocsys-perfetto.1")), str(run)
        elif "perfetto recover " in command:
            assert "recovered " in run.stderr, str(run)


@pytest.mark.parametrize("commands", list(blocks_to_run()))
def test_a_block_runs(stock, host, commands):
    with private_traced() as traced:
        terminal = Terminal(stock, host.on(rocm.DEFAULT).simulated(), traced)
        for command in commands:
            terminal.type(command)
        terminal.close()


def all_commands():
    for page in PAGES:
        yield from page.mentions
        yield from (command for block in page.blocks for command in block)


def assert_help_has_the_flags(command):
    program, verb, *words = command.split(" -- ")[0].split()
    # `./dev test` would build first, and passes its arguments on.
    verb = "pytest" if verb == "test" else verb
    text = output_of(COMMAND if program == "rocsys-perfetto" else ROOT / "dev", verb, "--help")
    for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(words)):
        assert re.search(rf"(?<![\w-]){flag}(?![\w-])", text), f"{command}: there is no {flag}"


def test_a_command_in_a_sentence_is_ours_or_listed():
    for command in {mention for page in PAGES for mention in page.mentions}:
        if command.startswith("rocsys-perfetto "):
            assert_help_has_the_flags(command)
        else:
            assert is_listed(command), f"nothing runs `{command}`"


def test_dev_has_the_flags_that_the_manual_gives_it():
    for command in {command for command in all_commands() if command.startswith("./dev ")}:
        assert_help_has_the_flags(command)


def test_the_lists_are_current():
    commands = set(all_commands())
    for pattern in [*NOT_RUN, *ELSEWHERE]:
        assert any(re.match(pattern, command) for command in commands), f"{pattern} is unused"
    for place in ELSEWHERE.values():
        file, _, function = place.partition("::")
        assert not function or f"def {function}(" in (ROOT / file).read_text(), place
        assert (ROOT / file).exists(), place


def test_the_flags_for_those_who_come_from_other_tools_are_taken(host):
    rows = re.findall(r"^\|.*\|(.*)\|$", Page(ROOT / "docs/coming-from.md").prose, re.MULTILINE)
    spans = {span for row in rows for span in re.findall(r"`([^`]+)`", row)}
    for span in spans:
        if span.startswith("-"):
            host.tool("run", *shlex.split(span), "--", "true")
        elif " -" in span:
            assert_help_has_the_flags(f"rocsys-perfetto {span}")
    assert "--sources +hsa" in spans


def test_the_stand_ins_are_owned_up_to():
    text = (ROOT / "docs/verified.md").read_text()
    assert [name for name in STAND_INS if name not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.path.stem)
def test_links_resolve(page):
    for link in page.links:
        name, _, anchor = link.partition("#")
        target = (page.path.parent / name).resolve() if name else page.path
        assert target.exists(), f"{page.name} links {link}"
        assert not anchor or anchor in Page(target).anchors, f"{page.name} links {link}"


def test_the_readme_links_every_page():
    readme, *others = PAGES
    assert {page.name for page in others} - {link.split("#")[0] for link in readme.links} == set()
