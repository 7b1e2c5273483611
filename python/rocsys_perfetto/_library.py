"""Importing this loads the tracer's library, unless the process has one."""

import ctypes
import os

if not hasattr(ctypes.CDLL(None), "rocsys_perfetto_start"):
    # Globally, so that it also learns of the libraries that are loaded after it.
    ctypes.CDLL(os.path.join(os.path.dirname(__file__), "librocsys_perfetto.so.0"), os.RTLD_GLOBAL)
