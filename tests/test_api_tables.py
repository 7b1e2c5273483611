"""The tables of HIP's and HSA's functions agree with the real headers and libraries."""

import shutil

import pytest

from tools import api_tables
from tools.api_tables import hip, hip_slots, hsa
from tools.compiler import compile_program
from tools.project import ToolError, output_of
from tools.rocm import FORKY, STACKS, TRIXIE

every_stack = pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)

PRINT_VERSION_AND_NAMES = r"""
#include <stdio.h>
int hipRuntimeGetVersion(int* version);
const char* hipApiName(unsigned id);
int main(void) {
  int version = 0;
  hipRuntimeGetVersion(&version);
  printf("%d %d\n", version / 10000000, version / 100000 % 100);
  for (unsigned id = 0; id < 1024; id++) puts(hipApiName(id));
}
"""

KNOWN_LAYOUTS = {
    "hipDeviceSynchronize": "",
    "hipMemcpyAsync": "dst:ptr@0 src:ptr@8 sizeBytes:u64@16 kind:i32@24 stream:stream@32",
    "hipMemset3D": "pitchedDevPtr:blob32@0 value:i32@32 extent:extent@40",
    "hipModuleLoad": "module:ptr@0 fname:str@16",
    "hipTexRefGetMipMappedArray": "pArray:ptr@- texRef:ptr@-",
}


def edited_headers(folder, header, old, new):
    """A copy of real headers in which `old` reads `new`."""
    top = header.partition("/")[0]
    shutil.copytree(FORKY.prefix / "include" / top, folder / top)
    text = (folder / header).read_text()
    assert old in text
    (folder / header).write_text(text.replace(old, new))
    return folder


@pytest.fixture
def tables(tmp_path, monkeypatch):
    """Points the generator at empty tables."""
    for api in (hip, hip_slots, hsa):
        monkeypatch.setattr(api, "TABLE", tmp_path / f"{api.__name__}.txt")
        api.TABLE.touch()


@pytest.mark.parametrize("stack", [TRIXIE, FORKY], ids=lambda stack: stack.name)
def test_hip_table_matches_the_headers(stack):
    table = hip.TABLE.read_text()
    assert hip.merge(table, stack.prefix / "include") == table


def test_hips_slots_match_the_headers():
    table = hip_slots.TABLE.read_text()
    assert hip_slots.merge(table, FORKY.prefix / "include") == table
    with pytest.raises(ToolError, match="has hipApiName in the slot of hipOther"):
        hip_slots.merge("hipOther\n", FORKY.prefix / "include")


@every_stack
def test_hsa_table_matches_the_headers(stack):
    table = hsa.TABLE.read_text()
    assert hsa.merge(table, stack.prefix / "include") == table


@every_stack
def test_a_library_names_exactly_the_functions_of_its_release(stack, tmp_path):
    source = tmp_path / "hip_api_names.c"
    source.write_text(PRINT_VERSION_AND_NAMES)
    program = compile_program(source, stack.toolchain(), libs=["amdhip64"])
    major, minor, *names = output_of(program).split()
    release = hip.parse(hip.TABLE.read_text())[int(major), int(minor)]
    assert set(names) - {"unknown"} == set(release.functions)


def test_function_names_tell_the_releases_apart():
    releases = hip.parse(hip.TABLE.read_text()).values()
    assert len({frozenset(release.functions) for release in releases}) == len(releases)


@pytest.mark.usefixtures("tables")
def test_tables_are_made_from_nothing():
    api_tables.update([FORKY.prefix / "include", TRIXIE.prefix / "include"])
    release = hip.parse(hip.TABLE.read_text())[5, 7]
    assert release.data_size == 840
    assert {name: " ".join(release.functions[name]) for name in KNOWN_LAYOUTS} == KNOWN_LAYOUTS
    assert hsa.parse(hsa.TABLE.read_text())["core", 7] == (
        "hsa_queue_create i32 agent:ptr size:u32 type:u32 callback:ptr data:ptr"
        " private_segment_size:u32 group_segment_size:u32 queue:ptr"
    )


def test_a_range_ends_where_a_layout_changes_or_a_function_is_missing():
    old, new = {"hipF": ("a:i32@0",)}, {"hipF": ("a:i64@0",)}
    functions = {(6, 4): old, (7, 1): old, (7, 2): {}, (7, 9): old, (7, 10): new}
    releases = {version: hip.Release(8, layouts) for version, layouts in functions.items()}
    table = hip.render(releases)
    assert table.splitlines()[-3:] == [
        "hipF 6.4-7.1 a:i32@0",
        "hipF 7.9-7.9 a:i32@0",
        "hipF 7.10-7.10 a:i64@0",
    ]
    assert hip.parse(table) == releases


def test_a_string_that_hip_does_not_copy_is_refused(tmp_path):
    copied = "(fname) ? strdup(fname) : NULL"
    include = edited_headers(tmp_path, hip.HEADER, copied, "(const char*)fname")
    with pytest.raises(ToolError, match="fills the str .* in an unknown way"):
        hip.read_headers(include)


def test_a_slot_that_moved_is_refused(tmp_path):
    include = edited_headers(tmp_path, hsa.HEADER, "decltype(hsa_init)* hsa_init_fn;", "")
    with pytest.raises(ToolError, match="in the slot of"):
        hsa.merge(hsa.TABLE.read_text(), include)


@pytest.mark.usefixtures("tables")
def test_a_folder_without_headers_changes_no_table(tmp_path):
    with pytest.raises(ToolError, match="holds neither"):
        api_tables.update([TRIXIE.prefix / "include", tmp_path])
    assert (hip.TABLE.read_text(), hsa.TABLE.read_text()) == ("", "")
