"""Writes traces as docs/trace.md describes them, for what no run on one machine can give:
other hosts with their own clocks, a thousand ranks, and events at exact times."""

import random
import zlib
from dataclasses import dataclass

from tools.trace_processor import PROTOS

PROTOS.activate()
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as pb  # noqa: E402

US, MS, SECOND, DAY = 10**3, 10**6, 10**9, 86400 * 10**9
WALL = 1_800_000_000 * SECOND
BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4


@dataclass(frozen=True)
class Host:
    name: str = "node"
    uptime: int = 1000 * SECOND
    wall_error: int = 0
    drift: float = 0

    def clock(self, time):
        return self.uptime + time + round(time * self.drift)


class Process:
    """Times are true nanoseconds since the job began. Each track's events come in time order."""

    def __init__(self, rank=None, host=None, pid=100, seed=0):
        self.host, self.pid, self.rank = host or Host(), pid, rank
        self.base = random.Random(f"{self.host} {pid} {rank} {seed}").getrandbits(30) + 1
        self.tracks, self.events, self.last, self.flows = {}, [], 0, 0
        name = "app" if rank is None else f"app (rank {rank})"
        self.root = self._track("process", process={"pid": pid, "process_name": name})
        self.thread = self._track("thread", thread={"pid": pid, "tid": pid})
        self.tracer = self._track("Tracer", name="Tracer", parent_uuid=self.root)
        agents = self._track("Agents", name="Agents", parent_uuid=self.root)
        self.gpu = self._track("GPU", name="GPU 1 · gfx90a", parent_uuid=agents)
        about = {"host": self.host.name, "pid": pid, "piece": 0}
        about |= {"realtime_ns": WALL + self.host.wall_error}
        about |= {} if rank is None else {"rank": rank}
        self._add(INSTANT, 0, self.tracer, "trace_info", "Trace start", about)

    def _track(self, key, **fields):
        uuid = self.base << 32 | len(self.tracks)
        return self.tracks.setdefault(key, pb.TrackDescriptor(uuid=uuid, **fields)).uuid

    def _add(self, kind, time, track, category=None, name=None, args=None, **fields):
        self.events.append((kind, time, track, category, name, args or {}, fields))
        self.last = max(self.last, time)

    def call(self, name, start, end, category="hip_api", flow=None, **args):
        flows = [flow] if flow else []
        self._add(BEGIN, start, self.thread, category, name, args, flow_ids=flows)
        if end is not None:
            self._add(END, end, self.thread)

    def kernel(self, name, start, end, stream=0, launched=None, **args):
        track = self._track(stream, name=f"Stream {stream}", parent_uuid=self.gpu)
        flows = []
        if launched is not None:
            self.flows += 1
            flows, args = [self.base << 32 | self.flows], args | {"corr_id": self.flows}
            self.call("hipLaunchKernel", launched, launched + US, flow=flows[0], corr_id=self.flows)
        args |= {"agent": 1, "stream": stream}
        self._add(BEGIN, start, track, "kernel_dispatch", name, args, terminating_flow_ids=flows)
        self._add(END, end, track)

    def counter(self, name, time, value):
        track = self._track(name, name=name, parent_uuid=self.gpu, counter={})
        self._add(COUNTER, time, track, counter_value=value)

    def mpi(self, name, start, end, **args):
        self.call(name, start, end, "mpi", **{"comm": 7, "bytes": 8, "rank": self.rank, **args})

    def _epoch(self, events):
        trace, names = pb.Trace(), {}

        def packet(flags=2, **fields):
            return trace.packet.add(
                trusted_packet_sequence_id=self.base, sequence_flags=flags, **fields
            )

        def intern(table, text):
            if (table, text) not in names:
                names[table, text] = len(names) + 1
                getattr(current.interned_data, table).add(iid=len(names), name=text)
            return names[table, text]

        packet(flags=1)
        for track in self.tracks.values():
            packet(track_descriptor=track)
        for kind, time, track, category, name, args, fields in events:
            fields = {"type": kind, "track_uuid": track, **fields}
            current = packet(timestamp=self.host.clock(time), track_event=fields)
            if category:
                current.track_event.category_iids.append(intern("event_categories", category))
                current.track_event.name_iid = intern("event_names", name)
            for key, value in args.items():
                field = {str: "string_value", float: "double_value", int: "uint_value"}[type(value)]
                name_iid = intern("debug_annotation_names", key)
                current.track_event.debug_annotations.add(name_iid=name_iid, **{field: value})
        packets = zlib.compress(trace.SerializeToString())
        return pb.Trace(packet=[{"compressed_packets": packets}]).SerializeToString()

    def save(self, folder, end="clean", lost=0, per_epoch=101):
        """An odd epoch length puts begins and ends into different ones."""
        if end:
            about = {"written": len(self.events) // 2, "lost": lost, "end": end}
            self._add(INSTANT, self.last, self.tracer, "trace_info", "Trace end", about)
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"app-{self.host.name.replace('/', '')}-{self.pid}.pftrace"
        starts = range(0, len(self.events), per_epoch)
        path.write_bytes(b"".join(self._epoch(self.events[at : at + per_epoch]) for at in starts))
        return path
