"""Starts children with `multiprocessing` while eight threads record.

Takes the path of libroctx64 and a start method. Each child marks its name, then ends as that says.
"""

import ctypes
import multiprocessing
import os
import sys
import threading
import time

mark = ctypes.CDLL(sys.argv[1]).roctxMarkA


def child(name, ready):
    mark(name.encode())
    if name.startswith("_exit"):
        os._exit(3)
    if name.startswith("term"):
        # A trace is found by its file, so that must have its first packet.
        while not any(
            entry.name.endswith(f"-{os.getpid()}.pftrace") and entry.stat().st_size
            for entry in os.scandir()
        ):
            time.sleep(0.01)
        ready.send(None)
        time.sleep(600)


def record(stop):
    while not stop.wait(0.002):
        mark(b"parent")


if __name__ == "__main__":
    context, stop = multiprocessing.get_context(sys.argv[2]), threading.Event()
    mark(b"parent")
    for _ in range(8):
        threading.Thread(target=record, args=[stop]).start()
    for name in ["return", "_exit", "term"]:
        told, ready = context.Pipe()
        process = context.Process(target=child, args=[name, ready])
        process.start()
        if name == "term":
            told.recv()
            process.terminate()
        process.join()
        print(name, process.pid, process.exitcode, flush=True)
    stop.set()
