"""Open a trace in the Perfetto UI, save a picture and print the track tree."""

import argparse
import json
from pathlib import Path

from tools.ui import open_ui

ZOOM = """async (sql) => {
    const rows = await app.trace.engine.query(sql);
    if (!rows.numRows()) throw new Error(`no rows from: ${sql}`);
    const [start, end] = rows.columns().map((column) => BigInt(rows.iter({}).get(column)));
    app.trace.scrollTo({time: {start, end, viewPercentage: 1}});
}"""
HIDE = """(pattern) => {
    const isHidden = (track) => new RegExp(pattern).test(track.name);
    app.trace.workspace.flatTracks.filter(isHidden).forEach((track) => track.remove());
}"""


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev screenshot", description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("png", type=Path)
    parser.add_argument("--size", type=int, nargs=2, default=(1500, 1000), metavar=("W", "H"))
    parser.add_argument("--collapsed", action="store_true", help="leave groups as they open")
    parser.add_argument("--select", metavar="SQL", help="a query for the `id` of a slice to select")
    parser.add_argument("--no-details", action="store_true", help="close the selection's drawer")
    parser.add_argument("--zoom", metavar="SQL", help="a query for the start and end to show")
    parser.add_argument("--hide", metavar="REGEX", help="leave out the tracks with such names")
    parser.add_argument("--commands", type=json.loads, default=[], help="startup commands, as JSON")
    options = parser.parse_args(arguments)
    with open_ui(options.trace, commands=options.commands, size=options.size) as ui:
        if not options.collapsed:
            ui.expand_all()
        if options.hide:
            ui.page.evaluate(HIDE, options.hide)
        if options.select:
            ui.select(options.select)
            if options.no_details:
                ui.page.keyboard.press("q")
        if options.zoom:
            ui.page.evaluate(ZOOM, options.zoom)
        ui.settle()
        ui.screenshot(options.png)
        print(ui.tracks())
