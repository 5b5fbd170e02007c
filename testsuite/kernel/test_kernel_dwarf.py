"""Statements, inlined functions and locals in the kernel, on a module of our own."""
import shutil

import pytest

from harness import SUITE, failure, output, run, succeeded
from machines import TOOL_PREFIX

SOURCE = SUITE / "targets/module/sample.c"
LINE = next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if "the statement" in line)
WRITE = "sh -c 'echo 4 >/sys/module/sample/parameters/most'"


@pytest.fixture(scope="module")
def sample(booted_guest):
    folder = booted_guest.folder / "sample"
    folder.mkdir()
    shutil.copy(SOURCE, folder)
    (folder / "Kbuild").write_text("obj-m := sample.o\nccflags-y := -g -fno-ipa-cp -fno-ipa-sra\n")
    run("-u", "MAKEFLAGS", "make", "-s", "-C", booted_guest.headers, f"M={folder}", f"CROSS_COMPILE={TOOL_PREFIX}",
        "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules", program="env", check=True)
    succeeded(booted_guest.shell(f"busybox insmod {folder}/sample.ko"))
    yield folder / "sample.ko"
    succeeded(booted_guest.shell("busybox rmmod sample"))


@pytest.mark.parametrize("runtime", ["bpf", "kmod"])
def test_statements_inlines_and_locals(guest, sample, runtime):
    """A module's variable is found by its name, which not every kernel lists."""
    runs, last = ("$runs", "$last$, &$last == $tally") if "KALLSYMS_ALL" in guest.config else ("1", "$tally$, 1")
    bundle = guest.compile(runtime, "-e", f"""
        global first
        probe module("{sample}").function("add_squares") {{ printdln(" ", ppfunc(), $most, $tally->turns); first = {runs} }}
        probe module("{sample}").function("square").inline {{ printdln(" ", ppfunc(), $side) }}
        probe module("{sample}").statement("add_squares@sample.c:{LINE}") {{ printdln(" ", "line", $step, $area, $tally->sum) }}
        probe module("{sample}").function("add_*@sample.c").return {{ printdln(" ", "return", $return) }}
        probe module("{sample}").statement("add_squares@sample.c:{LINE + 2}") {{
            if ($step == 4) printdln(" ", {last}, {runs} == first && first > 0, probemod())
        }}""")
    assert succeeded(guest.run_bundle(bundle, "-c", WRITE)).splitlines() == [
        "add_squares 4 0", "square 1", "line 1 1 0", "square 2", "line 2 4 1", "square 3", "line 3 9 5", "square 4", "line 4 16 14",
        "{.sum=30, .turns=3} 1 1 sample", "return 30"]


def test_an_installed_module_is_found_by_name(guest, sample, tmp_path):
    folder = tmp_path / "usr" / "lib" / "debug" / "lib" / "modules" / guest.release / "extra"
    folder.mkdir(parents=True)
    shutil.copy(sample, folder)
    listing = output(*guest.kernel_options, "--sysroot", tmp_path, "-L", 'module("sample").statement("add_squares@*:*")')
    assert [line for line in listing.splitlines() if f'sample.c:{LINE}")' in line and "$area:long int" in line]
    assert "square@" in output(*guest.kernel_options, "--sysroot", tmp_path, "-l", 'module("sample").function("square")')


def test_another_builds_dwarf_is_refused(guest, sample, tmp_path):
    notes = output("-n", sample, program="readelf")
    build_id = bytes.fromhex(notes.split("Build ID: ")[1].split()[0])
    (tmp_path / "sample.ko").write_bytes(sample.read_bytes().replace(build_id, build_id[::-1]))
    bundle = guest.compile("bpf", "-e", f'probe module("{tmp_path}/sample.ko").statement("add_squares@sample.c:{LINE}") {{ }}')
    assert "the DWARF is for another build of sample" in guest.run_bundle(bundle, "-T", 1).stderr


@pytest.mark.parametrize("point", ['kernel.statement("vfs_read@*:*")', 'kernel.function("*@fs/open.c")', 'kernel.function("fdget").inline',
                                   'kernel.function("rcu_read_lock")', 'module("9p").statement("v9fs_file_open@*:*")'])
def test_the_error_names_the_package(guest, point):
    message = failure(*guest.options, "-p2", "-e", f"probe {point} {{ }}")
    assert f"install linux-image-{guest.release}-dbg" in message
