"""The Python tools that `./dev` runs."""

from tools.packages import Wheels

PYTEST = Wheels("pytest", ["pytest==9.2.0"])
LINTERS = Wheels("linters", ["ruff==0.17.8", "mypy==2.5.0"])
