"""Derives the tables of HIP's and HSA's functions from their headers."""

from collections.abc import Iterable
from pathlib import Path

from tools.api_tables import hip, hip_slots, hsa
from tools.project import ToolError


def update(includes: Iterable[Path]) -> None:
    """Merges the headers in each folder into the tables. After an error, no table has changed."""
    texts = {api: api.TABLE.read_text() for api in (hip, hip_slots, hsa)}
    for include in includes:
        present = [api for api in texts if (include / api.HEADER).exists()]
        if not present:
            raise ToolError(f"{include} holds neither {hip.HEADER} nor {hsa.HEADER}")
        for api in present:
            texts[api] = api.merge(texts[api], include)
    for api, text in texts.items():
        api.TABLE.write_text(text)
