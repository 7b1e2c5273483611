"""Time added by a program's own slice, mark and counter, in C and in Rust."""

from collections.abc import Iterator

from tools.bench.contenders import BENCHES
from tools.bench.figures import Figure
from tools.bench.own_events import events_per_call
from tools.bench.per_call import beside_floor
from tools.bench.running import Bench, Contender
from tools.compiler import compile_program
from tools.project import LIBRARY, RELEASE, ROOT

ORDER = 160


def measure(bench: Bench) -> Iterator[Figure]:
    source, archive = BENCHES / "embed.cpp", RELEASE / "librocsys_timed.a"
    c_flags = [f"-I{ROOT / 'include'}", f"-Wl,-rpath,{RELEASE}"]
    rust_flags = ["-DRUST", "-Wl,--gc-sections,--strip-debug"]
    programs = {
        "C": compile_program(source, flags=c_flags, libs=[LIBRARY]),
        "Rust": compile_program(source, flags=rust_flags, libs=[archive, "dl"]),
    }
    for language, program in programs.items():
        for event in ("slice", "mark", "counter"):
            idle = Contender(f"{language} {event}", [program, event])
            started = Contender(
                f"{idle.name} traced",
                [program, event, "start"],
                events_per_call=events_per_call(event),
            )
            yield from beside_floor(bench, f"added per {idle.name}", idle, started, floors=3)
