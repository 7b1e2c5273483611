"""`view` serves the traces that it was given, and the real UI opens its links."""

import re
import signal
import socket
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import How, Trace, open_ui
from tools.project import COMMAND
from tools.ui import Ui

LOCAL = {"SSH_CONNECTION": "", "BROWSER": "", "DISPLAY": "", "WAYLAND_DISPLAY": ""}
EXPANDED = "app.trace.workspace.flatTracks.filter(t => t.expanded).map(t => t.name)"


@pytest.fixture
def kernels(machine):
    return machine.build("kernels_then_wait.hip")


def links_of(process):
    process.wait_for("startupCommands")
    return re.findall(r"^ +(http\S+)$", process.stderr, re.MULTILINE)


def view(machine, *arguments, **env):
    return machine.start(COMMAND, "view", *arguments, how=How.UNTRACED, env=LOCAL | env)


def path_in(link):
    return re.search(r"url=http://127.0.0.1:9001(/[^&]+)&", link)[1]


def request(path, method="GET", port=9001):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request(method, path, headers={"Connection": "close"})
    return connection.getresponse()


def test_the_real_ui_opens_the_link_with_the_gpus_expanded(machine, kernels):
    first, second = (machine.run(kernels, count).traces[0] for count in (2, 3))
    # As a kill in the middle of a write leaves it.
    first.write_bytes(first.read_bytes() + b"\x0a\x7fcut")
    with open_ui(second) as ui:
        address = f"http://{urlsplit(ui.page.url).netloc}/?testing=1"
        [link] = links_of(view(machine, "--ui", address, "--together", first, second))
        ui.page.route(f"http://127.0.0.1:9001{path_in(link)}", lambda route: route.continue_())
        ui.page.goto("about:blank")
        ui.page.goto(link)
        Ui(ui.page)
        expanded = ui.page.evaluate(EXPANDED)
        sql = "select id from slice where category = 'kernel_dispatch'"
        shown = ui.page.evaluate("async q => (await app.trace.engine.query(q)).numRows()", sql)
    assert shown == 5
    for start in ("kernels_then_wait", "Agents", "GPU 1"):
        assert sum(name.startswith(start) for name in expanded) == 2, expanded
    assert "CPU 0" not in expanded


def test_only_the_named_files_are_served_and_only_to_the_ui(machine, kernels):
    run = machine.run(kernels, 1, settings={"output": "a b#?"})
    (run.folder / "private").write_text("not for the UI")
    process = view(machine, run.folder)
    [link] = links_of(process)
    assert link.startswith("https://ui.perfetto.dev/#!/?url=")
    path = path_in(link)
    response = request(path)
    assert response.read() == run.traces[0].read_bytes()
    assert response.getheader("Access-Control-Allow-Origin") == "https://ui.perfetto.dev"
    assert request(path, "OPTIONS").status == 204
    assert request(path, "POST").status == 405
    folder, _, name = path.rpartition("/")
    for other in ("/", "/status", f"/{name}", f"{folder}/private", f"{folder}/../private"):
        assert request(other).status == 404
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [row[1] for row in sockets if row[3] == "0A" and row[1].endswith(f":{9001:X}")]
    assert listening == [f"0100007F:{9001:X}"]

    process.kill()
    assert path_in(links_of(view(machine, run.folder))[0]) != path


def test_each_piece_has_its_link_and_the_browser_gets_the_first(machine, kernels, tmp_path):
    run = machine.run(kernels, 3000, settings={"output": "t", "piece_size": "64 KB"})
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > opening && mv opening opened\n')
    browser.chmod(0o755)
    first = run.folder / "t.pftrace"
    process = view(machine, "--ui", " HTTPS://Perfetto.Example:443/ui/ ", first, BROWSER=browser)
    links = links_of(process)
    assert len(links) == len(run.traces) > 1
    assert links[0].startswith("https://perfetto.example/ui/#!/")
    assert request(path_in(links[1])).read() == (run.folder / "t.1.pftrace").read_bytes()
    process.wait_for((process.folder / "opened").exists)
    assert (process.folder / "opened").read_text().strip() == links[0]
    assert "is a piece" in machine.tool("view", "--together", first, status=1).stderr


def test_over_ssh_it_prints_the_tunnel_and_a_taken_port_is_no_obstacle(machine, kernels):
    [trace] = machine.run(kernels, 1).traces
    with socket.create_server(("127.0.0.1", 9001)):
        refused = view(machine, trace).wait()
        assert refused.status == 1 and "port 9001" in refused.stderr
        process = view(machine, trace, SSH_CONNECTION="127.0.0.1 50000 127.0.0.1 22")
        [link] = links_of(process)
    port = int(re.search(r"ssh -N -L 9001:127.0.0.1:(\d+) ", process.stderr)[1])
    assert request(path_in(link), port=port).read() == trace.read_bytes()


def test_run_view_serves_the_trace_and_then_ends_as_the_program_did(machine, kernels, tmp_path):
    script = f"{kernels} 4 </dev/null; exit 3"
    process = machine.start("sh", "-c", script, how=How.RUN, options=["--view"], env=LOCAL)
    [link] = links_of(process)
    (tmp_path / "served").write_bytes(request(path_in(link)).read())
    assert len(Trace(tmp_path / "served").slices("kernel_dispatch")) == 4
    process.signal(signal.SIGINT)
    assert process.wait().status == 3


def test_bad_input_is_named(host, tmp_path):
    empty = tmp_path / "empty.pftrace"
    empty.touch()
    assert "is empty" in host.tool("view", empty, status=1).stderr
    assert "No such file" in host.tool("view", "absent", status=1).stderr
    assert "https://HOST" in host.tool("view", "--ui", "nowhere", empty, status=2).stderr
