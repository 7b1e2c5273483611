"""One module for each row of `./dev bench`.

A row has a docstring, an `ORDER` among the rows, and a `measure(bench)` that yields its figures.
"""

import importlib
import pkgutil
from types import ModuleType


def discover() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    rows = {name: importlib.import_module(f"{__name__}.{name}") for name in names}
    return dict(sorted(rows.items(), key=lambda row: row[1].ORDER))
