"""The manual's `train.py`: loads a library that links HIP, as `import torch` does, and runs it."""

import ctypes
import os
import sys


def work():
    sys.exit(ctypes.CDLL(os.environ["APP_LIBRARY"]).main())


if __name__ == "__main__":
    work()
