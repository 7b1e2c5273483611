"""What the tracer decodes from a kernel descriptor agrees with the compiler's own report."""

import json
import re
import subprocess

import pytest

from harness import PROGRAMS
from tools.packages import Conda
from tools.packages.debian import ELFTOOLS
from tools.project import RELEASE, output_of

# gfx950 needs clang 20 or later.
CLANG = Conda("clang-21", ["clang-21=21.1"])

ONE_REGISTER_FILE = ["gfx90a", "gfx942", "gfx950"]
CDNA_AND_OLDER = ["gfx900", "gfx906", "gfx908", *ONE_REGISTER_FILE]
RDNA = ["gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1200", "gfx1201"]
TARGETS = [(arch, 64) for arch in CDNA_AND_OLDER + RDNA] + [(arch, 32) for arch in RDNA]


@pytest.fixture(scope="module")
def decoder():
    example = ["--package", "rocsys-platform", "--example", "kernel_resources"]
    output_of("cargo", "build", "--release", "--locked", *example)
    return RELEASE / "examples" / "kernel_resources"


def compile_and_report(arch, wave, code_object):
    """Returns the compiler's figures for each kernel."""
    command = [CLANG.path / "bin" / "clang-21", "--target=amdgcn-amd-amdhsa", f"-mcpu={arch}"]
    command += ["-mwavefrontsize64"] if wave == 64 else []
    command += ["-nogpulib", "-O2", "-Rpass-analysis=kernel-resource-usage", "-c"]
    command += [PROGRAMS / "register_pressure.cl", "-o", code_object]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    report = {}
    for section in done.stderr.split("Function Name: ")[1:]:
        figures = re.findall(r"remark: +([\w ]+?)(?: \[.*?\])?: (\d+)", section)
        report[section.split()[0]] = {name: int(value) for name, value in figures}
    return report


def descriptors(code_object):
    ELFTOOLS.activate()
    from elftools.elf.elffile import ELFFile

    with code_object.open("rb") as stream:
        elf = ELFFile(stream)
        for symbol in elf.get_section_by_name(".symtab").iter_symbols():
            if symbol.name.endswith(".kd"):
                section = elf.get_section(symbol["st_shndx"]).data()
                yield symbol.name.removesuffix(".kd"), section[symbol["st_value"] :][:64]


def blocks(count, size):
    """`count` rounded up to whole blocks, of which a wave gets at least one."""
    return max(1, -(-count // size)) * size


def allocation(arch, wave, used):
    """What the hardware allocates for the registers that the compiler says a kernel uses."""
    vgprs, agprs = used["VGPRs"], used.get("AGPRs", 0)
    if arch in ONE_REGISTER_FILE:
        arch_vgpr = blocks(vgprs, 4)
        accum_vgpr = blocks(arch_vgpr + agprs, 8) - arch_vgpr
    elif arch == "gfx908":
        arch_vgpr = accum_vgpr = blocks(max(vgprs, agprs), 4)
    else:
        arch_vgpr, accum_vgpr = blocks(vgprs, 8 if wave == 32 else 4), 0
    return {
        "lds": used["LDS Size"],
        "scratch": used["ScratchSize"],
        "arch_vgpr": arch_vgpr,
        "accum_vgpr": accum_vgpr,
        "sgpr": 128 if arch in RDNA else blocks(used["TotalSGPRs"], 16),
    }


@pytest.mark.parametrize(("arch", "wave"), TARGETS)
def test_resources_are_the_compilers_rounded_up_to_blocks(decoder, tmp_path, arch, wave):
    code_object = tmp_path / "kernels.o"
    report = compile_and_report(arch, wave, code_object)
    decoded = {
        kernel: json.loads(subprocess.check_output([decoder, arch], input=descriptor))
        for kernel, descriptor in descriptors(code_object)
    }
    assert decoded == {kernel: allocation(arch, wave, used) for kernel, used in report.items()}
    assert decoded["vgprs_256"]["arch_vgpr"] == 256
    assert decoded["lds_and_scratch"]["lds"] == 1200
    assert decoded["lds_and_scratch"]["scratch"] >= 280
