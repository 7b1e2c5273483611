"""A trace, as Perfetto's trace processor reads it."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.trace_processor import Row, TraceProcessor

# The trace processor files some rejected or lost packets under the severity "info".
PROBLEMS = """
    select name, sum(value) as value from stats
    where value != 0 and (
      severity in ('error', 'data_loss')
      or name glob '*_errors' or name glob '*skipped_packets' or name glob 'flow_*_without_start'
      or name glob '*_chunks_discarded' or name glob '*_chunks_overwritten'
      or name glob '*_patches_discarded')
    group by name
"""


@dataclass(frozen=True)
class Slice:
    id: int
    category: str | None
    name: str
    ts: int
    dur: int
    """-1 for a slice that never ended."""
    depth: int
    track: str | None
    parent_track: str | None
    """For GPU work, the agent."""
    tid: int | None
    args: dict[str, Any]

    @property
    def end(self) -> int:
        return self.ts + self.dur


class Trace(TraceProcessor):
    """Loads a trace, and unless `check` is off, asserts that nothing was rejected or lost."""

    def __init__(self, path: Path | str, *, check: bool = True) -> None:
        super().__init__(Path(path))
        if check:
            problems = self.problems()
            assert not problems, f"the trace processor finds fault with {path}: {problems}"

    def problems(self) -> dict[str, int]:
        return dict(self.query(PROBLEMS))

    def row(self, sql: str) -> Row:
        """The only row."""
        rows = self.query(sql)
        assert len(rows) == 1, f"{len(rows)} rows, not one, from: {sql}"
        return rows[0]

    def value(self, sql: str) -> Any:
        """The only cell of the only row."""
        [cell] = self.row(sql)
        return cell

    def column(self, sql: str) -> list[Any]:
        """The only cell of every row."""
        return [cell for [cell] in self.query(sql)]

    def slices(self, category: str | None = None, name: str | None = None) -> list[Slice]:
        """Slices in time order, with their arguments. Both filters are glob patterns."""
        patterns = {"category": category, "name": name}
        filters = [f"s.{key} glob {_text(glob)}" for key, glob in patterns.items() if glob]
        where = " and ".join(["true", *filters])
        args: dict[int, dict[str, Any]] = defaultdict(dict)
        for slice_id, key, value in self.query(f"""
            select s.id, substr(key, 7), coalesce(int_value, real_value, string_value)
            from slice s join args using (arg_set_id) where {where} and key glob 'debug.*'
        """):
            args[slice_id][key] = value
        rows = self.query(f"""
            select s.id, s.category, s.name, s.ts, s.dur, s.depth,
              track.name as track, parent.name as parent_track, thread.tid
            from slice s
            join track on track.id = s.track_id
            left join track parent on parent.id = track.parent_id
            left join thread_track on thread_track.id = s.track_id
            left join thread using (utid)
            where {where} order by s.ts, s.id
        """)
        return [Slice(**row._asdict(), args=args[row.id]) for row in rows]

    def flows(self) -> list[tuple[int, int]]:
        """Each flow, as the ids of the slices that it leads from and to."""
        return self.query("select slice_out, slice_in from flow")

    def counter(self, name: str, under: str = "*") -> list[Row]:
        """The (ts, value) rows of the counter tracks `name` whose parent's name matches `under`."""
        return self.query(f"""
            select ts, value from counter
            join track on track.id = counter.track_id
            left join track parent on parent.id = track.parent_id
            where track.name glob {_text(name)} and ifnull(parent.name, '') glob {_text(under)}
            order by ts, counter.id
        """)


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
