"""ROCm stacks: the packaged ones that the tests run on, and any that is installed."""

import os
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from tools.compiler import CLANG, Toolchain, debian_toolchain
from tools.packages import Conda, Debian, DebianFiles
from tools.project import output_of

DEVICE_LIBRARIES = Conda("device-libs", ["rocm-device-libs=6.4.3"], dependencies=False)
# conda-forge's HIP has no headers, and only forky has those of a later HIP than 5.7.
HIP_HEADERS = DebianFiles("hip-headers", ["libamdhip64-dev"], suite="forky")


class Stack(ABC):
    """One release of HIP and ROCr. A packaged one is fetched when it is first used."""

    name: str

    @property
    @abstractmethod
    def prefix(self) -> Path:
        """The folder that holds `bin` and `include`."""

    @property
    def libraries(self) -> Path:
        """The folder that holds `libamdhip64.so`."""
        return self.prefix / "lib"

    @property
    def hip_prefix(self) -> Path:
        """The folder that holds `include/hip`."""
        return self.prefix

    @property
    def has_sdk(self) -> bool:
        """Whether rocprofiler-sdk comes with it. No packaged stack has one."""
        return any(self.libraries.glob("librocprofiler-sdk.so*"))

    @abstractmethod
    def toolchain(self) -> Toolchain:
        """Builds programs, in HIP or not, that use this stack."""

    def _packaged_hip_flags(self) -> list[str]:
        return [
            f"--rocm-path={self.hip_prefix}",
            f"--rocm-device-lib-path={DEVICE_LIBRARIES.path}/lib/amdgcn/bitcode",
        ]

    def _host_toolchain(self, clang: Path, flags: list[str], hip_flags: list[str]) -> Toolchain:
        """For a stack that runs on the machine's own C library."""
        # The system's folder has a fixed place in the search order, which -isystem would change.
        includes = [p / "include" for p in (self.hip_prefix, self.prefix) if p != Path("/usr")]
        return Toolchain(
            c=[clang],
            cxx=[clang, "--driver-mode=g++"],
            flags=[*flags, "-D__HIP_PLATFORM_AMD__", *(f"-isystem{folder}" for folder in includes)],
            hip_flags=hip_flags,
            link_flags=[f"-L{self.libraries}", f"-Wl,-rpath,{self.libraries}"],
        )

    def _packaged_host_toolchain(self) -> Toolchain:
        gcc = Path(output_of("c++", "-print-libgcc-file-name").strip()).parent
        flags = [f"--gcc-install-dir={gcc}", "-fuse-ld=lld"]
        return self._host_toolchain(CLANG.program("clang-19"), flags, self._packaged_hip_flags())


@dataclass(frozen=True)
class CondaStack(Stack):
    name: str
    version: str

    @property
    def prefix(self) -> Path:
        specs = [f"hip-runtime-amd={self.version}", f"rocr-runtime={self.version}"]
        return Conda(f"rocm-{self.name}", specs).path

    @property
    def hip_prefix(self) -> Path:
        return HIP_HEADERS.path / "usr"

    def toolchain(self) -> Toolchain:
        return self._packaged_host_toolchain()


@dataclass(frozen=True)
class DebianStack(Stack):
    name: str
    root: Debian

    def plus(self, name: str, packages: list[str]) -> "DebianStack":
        """This stack and more of its suite's packages in one root, for a program that uses both."""
        return DebianStack(
            self.name, Debian(name, [*self.root.packages, *packages], self.root.suite)
        )

    @property
    def prefix(self) -> Path:
        return self.root.path / "usr"

    @property
    def libraries(self) -> Path:
        return self.root.libraries

    def toolchain(self) -> Toolchain:
        return debian_toolchain(self.root, ["-D__HIP_PLATFORM_AMD__"], self._packaged_hip_flags())


@dataclass(frozen=True)
class InstalledStack(Stack):
    """A ROCm installation. It compiles with its own clang, if it has one."""

    folder: Path
    name: str = "installed"

    @property
    def prefix(self) -> Path:
        return self.folder

    @property
    def libraries(self) -> Path:
        folders = [self.folder / name for name in ("lib", "lib64", "lib/x86_64-linux-gnu")]
        return next((one for one in folders if (one / "libamdhip64.so").exists()), folders[0])

    def exists(self) -> bool:
        return (self.libraries / "libamdhip64.so").exists()

    @property
    def hip_prefix(self) -> Path:
        has_headers = (self.folder / "include" / "hip" / "hip_runtime.h").exists()
        return self.folder if has_headers else HIP_HEADERS.path / "usr"

    def toolchain(self) -> Toolchain:
        for folder in ("lib/llvm", "llvm"):
            if (clang := self.folder / folder / "bin" / "clang").exists():
                return self._host_toolchain(clang, [], [f"--rocm-path={self.folder}"])
        return self._packaged_host_toolchain()


_DEBIAN_HIP = ["libamdhip64-dev", "libhsa-runtime-dev", "libroctx-dev", "libstdc++-14-dev"]
TRIXIE = DebianStack(
    "5.7", Debian("rocm-5.7", [*_DEBIAN_HIP, "librccl-dev", "librccl1-tests", "rocminfo"])
)
FORKY = DebianStack("6.4", Debian("rocm-6.4", _DEBIAN_HIP, suite="forky"))
DEFAULT = CondaStack("6.3", "6.3.3")
STACKS: dict[str, Stack] = {
    stack.name: stack
    for stack in (TRIXIE, CondaStack("6.0", "6.0.2"), CondaStack("6.1", "6.1.0"), DEFAULT, FORKY)
}


def installed_stack() -> Stack | None:
    """The machine's ROCm: at ROCM_PATH, around the `hipconfig` on PATH, or where AMD puts it."""
    hipconfig = shutil.which("hipconfig")
    for folder in (
        os.environ.get("ROCM_PATH"),
        hipconfig and Path(hipconfig).resolve().parent.parent,
        "/opt/rocm",
    ):
        if folder and (stack := InstalledStack(Path(folder))).exists():
            return stack
    return None


def gpu_architectures(nodes: Path = Path("/sys/class/kfd/kfd/topology/nodes")) -> list[str]:
    """The kinds of AMD GPU that the kernel driver lists, such as `gfx90a`."""
    found = set()
    for file in nodes.glob("*/properties"):
        try:
            properties = dict(line.split() for line in file.read_text().splitlines())
        except PermissionError:
            continue  # A GPU that was given to another container or job.
        if version := int(properties.get("gfx_target_version", 0)):
            found.add(f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}")
    return sorted(found)
