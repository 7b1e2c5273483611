"""Usage: conda_install DOWNLOADS PREFIX all|named SPEC..."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def create(downloads: Path, prefix: Path, specs: list[str], *, dependencies: bool) -> None:
    gateway = Gateway(cache_dir=downloads / "index")
    if dependencies:
        records = await solve(
            ["conda-forge"], specs, gateway=gateway, virtual_packages=VirtualPackage.detect()
        )
    else:
        [builds] = await gateway.query(["conda-forge"], ["linux-64"], specs, recursive=False)
        oldest_first = sorted(builds, key=lambda build: (build.version, build.build_number))
        records = list({build.name.normalized: build for build in oldest_first}.values())
    await install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    downloads, prefix, scope, *specs = sys.argv[1:]
    asyncio.run(create(Path(downloads), Path(prefix), specs, dependencies=scope == "all"))
    # rattler's threads can crash an interpreter that shuts down under them.
    os._exit(0)
