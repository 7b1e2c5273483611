"""Prints each signal that it gets, until SIGUSR2. Real-time signals queue, so none is merged."""

import os
import signal

WATCHED = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR2, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, WATCHED)
print("ready", os.getpid(), flush=True)
while (number := signal.sigwait(WATCHED)) != signal.SIGUSR2:
    print("got", signal.Signals(number).name, flush=True)
