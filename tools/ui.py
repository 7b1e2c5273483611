"""Opens a trace in the real Perfetto UI, in headless Chromium, served from loopback."""

import json
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tools.packages import Debian, Wheels
from tools.project import ToolError
from tools.trace_processor import ui_folder

PLAYWRIGHT = Wheels("playwright", ["playwright==1.66.1"])
CHROMIUM = Debian("chromium", ["chromium-headless-shell", "fonts-dejavu-core"])

BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
HIDE_HINTS = """
    localStorage.setItem('cookieAck', 'true');
    localStorage.setItem('dismissedPanningHint', 'true');
"""
DIALOG = "document.querySelector('.pf-modal-dialog, .modal-dialog')"
TRACK_TREE = """() => {
    const below = (node) => node.children.flatMap(
        (child) => child.headless ? below(child) : [[child.name, below(child)]]);
    return below(app.trace.workspace.tracks);
}"""
SELECT = """async (sql) => {
    const rows = await app.trace.engine.query(sql);
    if (!rows.numRows()) throw new Error(`no rows from: ${sql}`);
    app.trace.selection.selectSqlEvent('slice', Number(rows.iter({}).get('id')));
}"""
TIMEOUT_MS = 180_000


@dataclass(frozen=True)
class Track:
    name: str
    children: list["Track"]

    @property
    def names(self) -> list[str]:
        """The children's names, from top to bottom."""
        return [child.name for child in self.children]

    def find(self, prefix: str) -> "Track":
        """The topmost track beneath this one, at any depth, whose name starts with `prefix`."""
        for track in self._descendants():
            if track.name.startswith(prefix):
                return track
        raise ToolError(f"no track is named {prefix!r} in:\n{self}")

    def _descendants(self) -> Iterator["Track"]:
        for child in self.children:
            yield child
            yield from child._descendants()

    def __str__(self) -> str:
        beneath = [f"  {line}" for child in self.children for line in str(child).splitlines()]
        return "\n".join([self.name, *beneath])


def _track(name: str, children: list[Any]) -> Track:
    return Track(name, [_track(*child) for child in children])


class Ui:
    """The UI with a trace loaded. `page` is Playwright's, for whatever is not offered here."""

    def __init__(self, page: Any) -> None:
        self.page = page
        page.wait_for_function(f"window.app?.trace && !app.isLoadingTrace || {DIALOG}")
        if dialog := page.evaluate(f"{DIALOG}?.innerText"):
            raise ToolError(f"the UI shows a dialog:\n{dialog}")
        self.settle()

    def settle(self) -> None:
        self.page.evaluate("raf.scheduleFullRedraw(), waitForPerfettoIdle(500)")

    def tracks(self) -> Track:
        return _track("workspace", self.page.evaluate(TRACK_TREE))

    def command(self, name: str, *arguments: str) -> None:
        self.page.evaluate(
            "async (c) => { await app.commands.runCommand(...c) }", [name, *arguments]
        )
        self.settle()

    def expand_all(self) -> None:
        self.command("dev.perfetto.ExpandAllGroups")

    def select(self, sql: str) -> None:
        """Selects the slice whose `id` is in the first row, which shows its details and flows."""
        self.page.evaluate(SELECT, sql)
        self.settle()

    def screenshot(self, png: Path) -> None:
        self.page.screenshot(path=png)


@contextmanager
def _serve(trace: Path) -> Iterator[str]:
    root = str(ui_folder())

    class Handler(SimpleHTTPRequestHandler):
        # This build of the UI asks for /vizviewer_info, and then loads /localtrace by itself.
        def do_GET(self) -> None:
            if self.path != "/vizviewer_info":
                super().do_GET()
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

        def translate_path(self, path: str) -> str:
            return str(trace) if path == "/localtrace" else super().translate_path(path)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), lambda *a: Handler(*a, directory=root)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _browser() -> dict[str, Any]:
    if installed := shutil.which("chromium"):
        return {"executable_path": installed}
    root = CHROMIUM.path
    fonts = root / "fonts.conf"
    fonts.write_text(
        f"<fontconfig><dir>{root}/usr/share/fonts</dir><cachedir>{root}/fonts</cachedir></fontconfig>"
    )
    return {
        "executable_path": root / "usr/lib/chromium/chromium-headless-shell",
        "env": {**os.environ, "FONTCONFIG_FILE": str(fonts)},
    }


@contextmanager
def open_ui(
    trace: Path,
    *,
    commands: Sequence[dict[str, Any]] = (),
    size: tuple[int, int] = (1500, 1000),
) -> Iterator[Ui]:
    """`commands` are the UI's startup commands: `{"id": "dev.perfetto...", "args": [...]}`."""
    PLAYWRIGHT.activate()
    from playwright.sync_api import sync_playwright

    with _serve(trace.resolve(strict=True)) as origin, sync_playwright() as playwright:
        browser = playwright.chromium.launch(args=BROWSER_FLAGS, **_browser())
        viewport = {"width": size[0], "height": size[1]}
        context = browser.new_context(viewport=viewport, service_workers="block")
        context.set_default_timeout(TIMEOUT_MS)
        # The UI probes for a trace processor and a tracing service on this machine's other ports.
        context.route(lambda url: not url.startswith(f"{origin}/"), lambda route: route.abort())
        context.route_web_socket(lambda _url: True, lambda socket: None)
        context.add_init_script(HIDE_HINTS)
        page = context.new_page()
        startup = f"#!/?startupCommands={quote(json.dumps(commands))}" if commands else ""
        page.goto(f"{origin}/?testing=1{startup}")
        yield Ui(page)
        browser.close()
