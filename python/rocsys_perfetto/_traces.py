"""Starts and stops traces, with Python's values and exceptions."""

import os
from pathlib import Path

from . import _native

Value = str | bool | int | float | os.PathLike[str] | list[str] | tuple[str, ...]


class Error(Exception):
    """Why `start`, `stop` or `snapshot` failed."""


class BadSetting(Error, ValueError):
    """A setting is unknown, or cannot have that value."""


class WrongState(Error):
    """A trace is running already, or none is."""


class Failed(Error):
    """The trace could not be written."""


ERRORS = {1: BadSetting, 2: WrongState}


def _file(code: int, message: bytes) -> Path | None:
    if code:
        raise ERRORS.get(code, Failed)(os.fsdecode(message))
    return Path(os.fsdecode(message)) if message else None


def _setting(name: str, value: Value) -> bytes:
    if isinstance(value, list | tuple):
        value = ",".join(value)
    elif isinstance(value, os.PathLike):
        value = os.fspath(value)
    setting = f"{name}={value}"
    if "\0" in setting:
        raise BadSetting(f"the setting {name!r} holds a NUL")
    return setting.encode(errors="surrogatepass")


def start(**settings: Value | None) -> None:
    """Starts a trace. The settings are stronger than the environment's, and `None` gives none."""
    given = [_setting(name, value) for name, value in settings.items() if value is not None]
    _file(*_native.start(given))


def stop() -> Path | None:
    """Completes the trace, and gives its file if it has one. Another `start` may follow."""
    return _file(*_native.stop())


def snapshot() -> Path | None:
    """Writes what the flight recorder keeps, or brings the trace up to date. Gives the file."""
    return _file(*_native.snapshot())
