"""`run` stands in for its program, and `recover` completes what a death cut short."""

import os
import pty
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from harness import PROGRAMS, How, Trace
from tools.project import COMMAND

REPORTER = (sys.executable, PROGRAMS / "report_signals.py")


@pytest.fixture
def kernels(machine):
    return machine.build("kernels_then_wait.hip")


def ending(path):
    [end] = Trace(path).slices("trace_info", "Trace end")
    return end.args["end"]


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def killed(machine, program, count, **settings):
    process = machine.start(program, count, settings=settings)
    process.wait_for("launched")
    process.wait_for(lambda: any(trace.stat().st_size for trace in process.traces))
    process.signal(signal.SIGKILL)
    return process.wait()


def test_it_says_where_the_trace_is_and_how_to_open_it(machine, kernels):
    options = ["-o", "out/my trace", "--sources", "-hip", "--compress=off"]
    run = machine.run(kernels, 3, how=How.RUN, options=options)
    assert run.traces == [run.folder / "out" / "my trace.pftrace"]
    assert len(run.trace.slices("kernel_dispatch")) == 3
    assert not run.trace.slices("hip_api")
    assert run.stdout == "launched\n"
    assert run.stderr.count("wrote") == 1
    assert "rocsys-perfetto view 'out/my trace.pftrace'" in run.stderr
    assert machine.run(kernels, 1, how=How.RUN, options=["--quiet"]).stderr == ""


def test_the_summary_of_many_ranks_is_short(machine, kernels):
    script = f"for rank in $(seq 12); do RANK=$rank {kernels} 1; done"
    run = machine.run("sh", "-c", script, how=How.RUN, options=["-o", "ranks/%rank%"])
    assert len(run.traces) == 12
    assert "wrote 12 traces in ranks" in run.stderr
    assert len(run.stderr.splitlines()) < 12


@pytest.mark.parametrize("folder", ["plain", "100% {rank} $odd"])
def test_paths_start_from_where_run_was_typed(machine, kernels, folder):
    script = """
        mkdir -p "$1/below" && cd "$1" && echo 'output = "named"' > settings.toml &&
        "$2" run --config settings.toml -- sh -c 'cd below && exec "$0" 1' "$3"
    """
    run = machine.run("sh", "-c", script, "sh", folder, COMMAND, kernels, how=How.UNTRACED)
    assert run.traces == [run.folder / folder / "named.pftrace"]


def test_bad_settings_keep_the_program_from_starting(host):
    for options, settings, named in [
        (["--sources", "kernal"], {}, "kernel"),
        (["--piece-size", "1"], {}, "64 KB"),
        ([], {"outptu": "x"}, "ROCSYS_PERFETTO_OUTPUT"),
    ]:
        run = host.run("echo", "ran", how=How.RUN, options=options, settings=settings, status=1)
        assert run.stdout == ""
        assert named in run.stderr


def test_another_preload_is_kept(host):
    run = host.run("printenv", "LD_PRELOAD", how=How.RUN, env={"LD_PRELOAD": "libm.so.6"})
    theirs, ours = run.stdout.strip().split(":")
    assert theirs == "libm.so.6"
    assert Path(ours).name.startswith("librocsys_perfetto")


def test_the_exit_status_is_the_programs(host):
    host.run("sh", "-c", "exit 42", how=How.RUN, status=42)
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGPIPE, signal.SIGSEGV):
        host.run("sh", "-c", f"ulimit -c 0; kill -{number:d} $$", how=How.RUN, status=-number)
    assert "No such file" in host.run("./absent", how=How.RUN, status=127).stderr
    assert "denied" in host.run("/dev/null", how=How.RUN, status=126).stderr


def test_signal_state_descriptors_and_input_are_inherited(host):
    launcher = """if True:
        import os, signal, sys
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.execvp(sys.argv[1], sys.argv[1:])
    """
    for command in [("grep", "^Sig[BIC]", "/proc/self/status"), ("ls", "/proc/self/fd")]:
        untraced, traced = (
            host.run(sys.executable, "-c", launcher, *before, *command, how=How.UNTRACED).stdout
            for before in [(), (COMMAND, "run")]
        )
        assert traced == untraced
    process = host.start("cat", how=How.RUN)
    process.write("typed")
    assert process.wait().stdout == "typed"


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once_whether_sent_to_run_or_to_the_job(host, send):
    process = host.start(*REPORTER, how=How.RUN)
    process.wait_for("ready")
    send(process.pid, signal.SIGRTMIN)
    process.wait_for("got SIGRTMIN")
    # `run` takes signals in turn, so by the time this one arrives a double would have.
    time.sleep(0.1)
    process.signal(signal.SIGTERM)
    process.wait_for("got SIGTERM")
    process.signal(signal.SIGUSR2)
    run = process.wait()
    assert (run.status, run.stdout.splitlines()[1:]) == (0, ["got SIGRTMIN", "got SIGTERM"])


def test_a_terminals_keys_work_as_they_do_untraced(host):
    terminal, far_end = pty.openpty()
    shell = "exec bash --norc -i <>$0 >&0 2>&0"
    process = host.start("bash", "-c", shell, os.ttyname(far_end), how=How.UNTRACED)
    os.set_blocking(terminal, False)
    screen = bytearray()

    def press(keys, then):
        def is_shown():
            try:
                screen.extend(os.read(terminal, 4096))
            except BlockingIOError:
                return then.encode() in screen

        os.write(terminal, keys.encode())
        process.wait_for(is_shown, timeout=60)

    press(f"{COMMAND} run -- {REPORTER[0]} {REPORTER[1]}\n", then="ready")
    pid = int(screen.partition(b"ready")[2].split()[0])
    press("\x03", then="got SIGINT")
    press("\x1a", then="Stopped")
    assert state(pid) == "T"
    os.write(terminal, b"fg; echo status=$?\n")
    process.wait_for(lambda: state(pid) != "T")
    os.kill(pid, signal.SIGUSR2)
    press("", then="status=0")
    assert screen.count(b"got SIGINT") == 1
    os.close(terminal)
    os.close(far_end)


def test_a_grandchild_is_neither_awaited_nor_disturbed(machine, kernels):
    script = f"""
        mkfifo input said; {kernels} 2 <>input >said & echo $! >pid; read line <said
        until ls *.pftrace; do sleep 0.1; done
    """
    run = machine.run("sh", "-c", script, how=How.RUN)
    assert "still being written: 1 trace" in run.stderr
    assert state(int((run.folder / "pid").read_text())) in "RS"
    assert "still running" in machine.tool("recover", run.folder, status=1).stderr
    os.kill(int((run.folder / "pid").read_text()), signal.SIGKILL)
    while machine.tool("recover", run.folder, status=None).status != 0:
        time.sleep(0.1)
    assert ending(run.traces[0]) == "recovered"


def test_the_trace_of_a_program_that_died_is_recovered(machine, kernels):
    process = machine.start(kernels, 50, how=How.RUN)
    process.wait_for("launched")
    process.signal(signal.SIGTERM)
    process.wait_for("recovered")
    run = process.wait()
    assert run.status == -signal.SIGTERM
    assert len(run.trace.slices("hip_api", "hipLaunchKernel")) == 50
    assert ending(run.traces[0]) == "recovered"


def test_a_killed_run_takes_its_program_along_and_leaves_only_the_trace(machine, kernels, tmp_path):
    script = f"echo $ROCSYS_PERFETTO_RUN_DIR; exec {kernels} 5"
    settings = {"recovery_dir": tmp_path / "recovery"}
    process = machine.start("sh", "-c", script, how=How.RUN, settings=settings)
    process.wait_for("launched")
    notes = Path(process.stdout.split()[0])
    assert notes.exists()
    process.signal(signal.SIGKILL)
    deadline = time.monotonic() + 60
    while notes.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert not list(settings["recovery_dir"].iterdir())
    assert ending(process.traces[0]) == "recovered"


def test_the_next_run_clears_up_after_a_job_that_was_killed_whole(host):
    process = host.start("sh", "-c", "echo $ROCSYS_PERFETTO_RUN_DIR; cat", how=How.RUN)
    process.wait_for("\n")
    notes = Path(process.stdout.strip())
    os.utime(notes, (0, 0))
    host.run("true", how=How.RUN)
    assert notes.exists()
    process.kill()
    host.run("true", how=How.RUN)
    assert not notes.exists()


def test_it_says_why_nothing_was_recorded(host, machine, kernels):
    [line] = host.run("true", how=How.RUN).stderr.splitlines()
    assert "nothing was recorded" in line and "used ROCm" in line
    static = host.build("nothing.c", flags=["-static"])
    assert "linked statically" in host.run(static, how=How.RUN).stderr
    # The program's own line went elsewhere, so `run` says it, once for both processes.
    script = f"{kernels} 1 2>/dev/null; {kernels} 1 2>/dev/null"
    run = machine.run("sh", "-c", script, how=How.RUN, options=["-o", "/dev/null/trace"])
    assert all("cannot write /dev/null/trace" in line for line in run.stderr.splitlines())
    assert len(run.stderr.splitlines()) == 1


def test_recover_finds_a_trace_that_was_moved_and_renamed(machine, kernels, tmp_path):
    [trace] = killed(machine, kernels, 20).traces
    moved = trace.rename(tmp_path / "kept.7.pftrace")
    assert "recovered" in machine.tool("recover", moved).stderr
    assert len(Trace(moved).slices("hip_api", "hipLaunchKernel")) == 20
    whole = moved.read_bytes()
    assert "nothing to recover" in machine.tool("recover", moved).stderr
    assert moved.read_bytes() == whole


@pytest.mark.parametrize("first_is_deleted", [False, True])
def test_recover_takes_any_piece(machine, kernels, first_is_deleted):
    process = machine.start(kernels, 3000, settings={"output": "t", "piece_size": "64 KB"})
    process.wait_for("launched")
    process.wait_for((process.folder / "t.2.pftrace").exists)
    process.signal(signal.SIGKILL)
    run = process.wait()
    if first_is_deleted:
        (run.folder / "t.pftrace").unlink()
    machine.tool("recover", run.folder / "t.1.pftrace")
    last = max(run.folder.glob("t.*.pftrace"), key=lambda piece: int(piece.suffixes[0][1:]))
    assert ending(last) == "recovered"


def test_recover_passes_over_what_merge_made(machine, kernels):
    run = killed(machine, kernels, 1)
    [trace] = run.traces
    machine.tool("merge", machine.run(kernels, 1).folder, "-o", run.folder / "all.pftrace")
    assert "cannot" not in machine.tool("recover", run.folder).stderr
    assert ending(trace) == "recovered"


def test_recover_names_what_it_cannot_use_and_goes_on(machine, kernels):
    run = killed(machine, kernels, 1)
    [trace] = run.traces
    (run.folder / "a.pftrace").write_text("not a trace")
    stderr = machine.tool("recover", run.folder, status=1).stderr
    assert "a.pftrace: rocsys-perfetto did not write it" in stderr
    assert ending(trace) == "recovered"
    assert "No such file" in machine.tool("recover", "absent", status=1).stderr
    assert "holds no .pftrace" in machine.tool("recover", ".", status=1).stderr


def test_recover_removes_data_that_is_a_week_old(machine, kernels, tmp_path):
    folder = tmp_path / "recovery"
    killed(machine, kernels, 1, recovery_dir=folder)
    for path in folder.rglob("*"):
        os.utime(path, (0, 0))
    machine.tool("recover", "--recovery-dir", folder, machine.run(kernels, 1).folder)
    assert not list(folder.iterdir())


def test_an_installed_command_unpacks_its_library_where_it_can_be_preloaded(
    machine, kernels, tmp_path
):
    command = tmp_path / "prefix" / "bin" / COMMAND.name
    command.parent.mkdir(parents=True)
    shutil.copy(COMMAND, command)

    def library(home):
        env = {"HOME": home, "XDG_CACHE_HOME": "", "TMPDIR": tmp_path}
        return Path(machine.run(command, "library", how=How.UNTRACED, env=env).stdout.strip())

    cached = library(tmp_path / "home")
    assert cached.is_relative_to(tmp_path / "home" / ".cache")
    whole = cached.read_bytes()
    cached.write_bytes(whole[:100])
    assert library(tmp_path / "home").read_bytes() == whole
    for unfit in (tmp_path / "a b", tmp_path / "a:b", "/dev/null"):
        assert library(unfit).parent.parent == tmp_path

    installed = tmp_path / "prefix" / "lib" / "librocsys_perfetto.so"
    installed.parent.mkdir()
    installed.write_bytes(whole[:-1] + b"\xff")
    assert library(tmp_path / "home") == cached
    env = {"XDG_CACHE_HOME": tmp_path / "cache"}
    run = machine.run(command, "run", kernels, 2, how=How.UNTRACED, env=env)
    assert len(run.trace.slices("kernel_dispatch")) == 2
    installed.write_bytes(whole)
    assert library(tmp_path / "home") == installed
