"""The entry of `./dev`: runs the module of tools/commands that the first argument names."""

import importlib
import pkgutil
import subprocess
import sys
from types import ModuleType

from tools import commands
from tools.project import ToolError, say


def _command(name: str) -> ModuleType:
    return importlib.import_module(f"{commands.__name__}.{name}")


def _usage(names: list[str]) -> str:
    lines = [f"  {name:8} {(_command(name).__doc__ or ' ').splitlines()[0]}" for name in names]
    return "\n".join(["usage: ./dev COMMAND [ARGUMENTS]", "", *lines])


def main(arguments: list[str]) -> int:
    names = sorted(module.name for module in pkgutil.iter_modules(commands.__path__))
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help", "help"):
        print(_usage(names))
        return 0
    if name not in names:
        print(f"dev: there is no command {name!r}\n{_usage(names)}", file=sys.stderr)
        return 2
    try:
        return _command(name).main(rest) or 0
    except (ToolError, FileNotFoundError, PermissionError) as error:
        say(str(error))
        return 1
    except subprocess.CalledProcessError as error:
        say(f"{error.cmd[0]} ended with status {error.returncode}")
        return 1
    except KeyboardInterrupt:
        return 130
