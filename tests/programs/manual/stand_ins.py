"""Stands in for the command that the first argument names, on one host."""

import argparse
import multiprocessing
import os
import re
import signal
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

from train import work

UI_PORT = 9001


def start_each(command, environments):
    tasks = [subprocess.Popen(command, env=os.environ | own) for own in environments]
    return any([task.wait() for task in tasks])  # noqa: C419, as every task is to be waited for.


def srun(parser):
    parser.add_argument("-n", "--ntasks-per-node", dest="tasks", type=int, default=2)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    job = {"SLURM_JOB_ID": "77", "SLURM_NTASKS": str(options.tasks)}
    tasks = [job | {"SLURM_PROCID": str(rank)} for rank in range(options.tasks)]
    return start_each(options.command, tasks)


def torchrun(parser):
    parser.add_argument("--nproc-per-node", dest="size", type=int, required=True)
    parser.add_argument("script")
    options = parser.parse_args()
    job = {"WORLD_SIZE": str(options.size)}
    workers = [job | dict.fromkeys(["RANK", "LOCAL_RANK"], str(n)) for n in range(options.size)]
    return start_each([sys.executable, "-u", options.script], workers)


def vllm(parser):
    parser.add_argument("verb", choices=["serve"])
    parser.add_argument("model")
    parser.add_argument("--tensor-parallel-size", dest="size", type=int, default=1)
    context = multiprocessing.get_context("fork")
    workers = [context.Process(target=work) for _ in range(parser.parse_args().size)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return any(worker.exitcode for worker in workers)


def ssh(parser):
    """Connects to nothing."""
    parser.add_argument("-N", action="store_true", required=True)
    parser.add_argument("-L", required=True, choices=[f"{UI_PORT}:127.0.0.1:{UI_PORT}"])
    parser.add_argument("destination")
    parser.parse_args()


def browser(parser):
    """Saves the trace that the link leads to, and then presses Ctrl-C for the user."""
    parser.add_argument("link")
    try:
        path = re.search(rf"url=http://127.0.0.1:{UI_PORT}(/[^&]+)", parser.parse_args().link)[1]
        connection = HTTPConnection("127.0.0.1", UI_PORT)
        connection.request("GET", path)
        Path("viewed").write_bytes(connection.getresponse().read())
    finally:
        os.kill(os.getppid(), signal.SIGINT)


if __name__ == "__main__":
    name = sys.argv.pop(1)
    sys.exit(globals()[name](argparse.ArgumentParser(prog=name)))
