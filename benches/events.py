"""usage: events.py LOOP ROCTX_LIBRARY

Python's events. It takes rounds and answers as rounds.hpp does, but unpaced and on one thread.
"""

import ctypes
import json
import resource
import sys
import time

import rocsys_perfetto as rp


class Empty:
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...


def bare(calls: int) -> None:
    for _ in range(calls):
        pass


def empty(calls: int) -> None:
    for _ in range(calls):
        with Empty():
            pass


def block(calls: int) -> None:
    for _ in range(calls):
        with rp.range("forward pass"):
            pass


def push(calls: int) -> None:
    for _ in range(calls):
        rp.push("forward pass")
        rp.pop()


def mark(calls: int) -> None:
    for _ in range(calls):
        rp.mark("batch is ready")


def counter(calls: int) -> None:
    for number in range(calls):
        WAITING.set(number)


def roctx(calls: int) -> None:
    for _ in range(calls):
        ROCTX.roctxRangePushA(b"forward pass")
        ROCTX.roctxRangePop()


def waits() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


WAITING = rp.Counter("Waiting", "requests")
ROCTX = ctypes.CDLL(sys.argv[2])
loop = globals()[sys.argv[1]]
for line in sys.stdin:
    process, wall, waited = time.process_time_ns(), time.monotonic_ns(), waits()
    cpu = time.thread_time_ns()
    loop(int(line.split()[0]))
    answer = {"cpu_ns": time.thread_time_ns() - cpu, "waits": waits() - waited}
    ended = time.monotonic_ns()
    answer |= {"wall_ns": ended - wall, "ended_ns": ended}
    answer |= {"process_ns": time.process_time_ns() - process, "process_before_ns": process}
    print(json.dumps(answer), flush=True)
