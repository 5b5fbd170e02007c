"""tscript profile, on real programs. Only the guest is profiled as a whole."""
import os
import re
import shutil
import signal

import pytest

from harness import NOBODY, LIBRUBY, RUBY, SUITE, TSCRIPT, command, controller_of, failure, output, run, running, start, wait_until
from profiles import START, folded, pprof, pprof_stacks, samples_of, share_of, table

pytestmark = pytest.mark.usefixtures("host_bpf")


@pytest.fixture(scope="module")
def shares(build_target):
    return build_target("shares", "-fomit-frame-pointer")


def profile(*arguments):
    """The folded stacks, and standard error."""
    result = run("profile", "-o", "-", *arguments)
    assert result.returncode == 0, result.stderr
    return folded(result.stdout), result.stderr


def reported(errors, kind):
    found = re.search(kind + r": (\d+) ", errors)
    return int(found[1]) if found else 0


def check_shares(counts, root="shares;"):
    assert abs(share_of(counts, f"^{root}{START}work;seventy") - 70) <= 3, counts
    assert abs(share_of(counts, f"^{root}{START}work;thirty") - 30) <= 3, counts


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_seventy_and_thirty_without_frame_pointers(build_target, tmp_path, compiler):
    program = build_target("shares", "-fomit-frame-pointer", compiler=compiler)
    code = output("--disassemble=work", program, program="objdump")
    assert "<work>:" in code and not re.search(r"mov +%rsp,%rbp", code)
    result = run("profile", "-c", command(program, "work", 15, 997), "-o", tmp_path / "a,b.folded", "-o", tmp_path / "cpu.pprof")
    assert result.returncode == 0, result.stderr
    counts = folded((tmp_path / "a,b.folded").read_text())
    total = sum(counts.values())
    check_shares(counts)
    assert samples_of(counts, "seventy|thirty") == samples_of(counts, f"^shares;{START}work;(seventy|thirty)")

    assert re.match(rf"{total} samples of CPU time at 997 Hz, over [\d.]+ s\n", result.stdout)
    rows = table(result.stdout)
    for name in ("seventy", "thirty"):
        own = samples_of(counts, f";{name}$")
        assert rows[name] == (round(100 * own / total, 1), round(share_of(counts, name), 1), own, "shares")

    assert pprof_stacks(tmp_path, tmp_path / "cpu.pprof") == folded((tmp_path / "a,b.folded").read_text().replace("_[k]", ""))
    top = pprof(tmp_path, "-top", "-unit=ms", tmp_path / "cpu.pprof")
    assert top.startswith("File: shares\n") and "Type: cpu\n" in top
    assert float(re.search(r"Total samples = ([\d.]+)ms", top)[1]) == pytest.approx(total * 1000 / 997, abs=0.1)
    assert total == pytest.approx(reported(result.stderr, "due"), rel=0.05)


def test_kernel_frames_sit_on_user_frames():
    counts, _ = profile("-c", "dd if=/dev/urandom of=/dev/null bs=1M count=100 status=none")
    assert share_of(counts, r"^dd;.*__libc_start_main;.*read;(\w*syscall_cancel\w*;)*entry_SYSCALL_64\w*_\[k\];.*vfs_read_\[k\];") > 80


@pytest.mark.parametrize("event, period", [("page-faults", 1), ("minor-faults", 10), ("perf.sw.page_faults", 100),
                                           ("perf.type(1).config(2)", 1000)])
def test_a_named_event_is_counted_exactly(shares, event, period):
    counts, _ = profile("-e", event, "--period", period, "-c", command(shares, "touch", 5000))
    assert counts[next(stack for stack in counts if stack.endswith(";touch"))] == 5000 // period


def test_no_sample_is_lost_when_the_table_is_emptied(shares, tmp_path):
    """The work goes on over several turns of the script's timer, on two CPUs."""
    path = tmp_path / "faults.pb.gz"
    touch = command(shares, "touch", 20000)
    result = run("profile", "-e", "faults", "-o", path, "-c", f"for i in 1 2 3 4; do {touch} & {touch}; wait; sleep 0.1; done")
    assert table(result.stdout)["touch"][2] == 160000 and "lost" not in result.stderr, result.stderr
    assert re.search(r"^ +160000 .* touch$", pprof(tmp_path, "-top", "-sample_index=faults", path), re.M)


def test_a_running_process_with_its_children(shares):
    with running(shares) as server, start("profile", "-v", "-o", "-", "-x", server.pid) as profiler:
        descriptors = f"/proc/{controller_of(profiler)}/fd"
        wait_until(lambda: run("-l", descriptors, program="ls").stdout.count("bpf_link") >= 2)
        for _ in range(10):
            assert server.ask() == "done"
        profiler.send_signal(signal.SIGINT)
        text, errors = profiler.communicate()
        assert profiler.returncode == 0 and "probe perf.sw.task_clock" in errors, errors
    counts = folded(text)
    assert share_of(counts, f"^shares;{START}(serve;)?work;") > 97
    assert 60 < share_of(counts, "seventy") < 80


def test_a_time_limit_and_an_idle_target(shares):
    with running(shares) as server:
        result = run("profile", "-F", 10, "-T", 0.2, "-x", server.pid)
    assert result.returncode == 0 and result.stdout.startswith("0 samples of CPU time at 10 Hz")
    assert "there are no samples: nothing ran" in result.stderr


def test_truncated_stacks_are_marked_and_counted(shares):
    counts, errors = profile("-c", command(shares, "deep", 300))
    cut = samples_of(counts, r"^shares;\[truncated\];(descend;){200}")
    assert cut > 150 and reported(errors, "user stacks truncated at the limit") == cut
    counts, errors = profile("--depth", 400, "-c", command(shares, "deep", 300))
    assert share_of(counts, f"^shares;{START}(descend;){{301}}work;") > 90 and "limit" not in errors


def test_truncated_kernel_stacks_are_counted():
    counts, errors = profile("--depth", 2, "-c", "dd if=/dev/urandom of=/dev/null bs=1M count=30 status=none")
    assert reported(errors, "kernel stacks truncated at the limit") == samples_of(counts, r"\[truncated\];[^;]*_\[k\]") > 10


def test_code_without_unwinding_rules_is_counted(build_target):
    program = build_target("shares", "-fno-asynchronous-unwind-tables")
    counts, errors = profile("-c", command(program, "work", 2))
    assert reported(errors, "could not be unwound") == samples_of(counts, r"\[truncated\]") > 150
    assert share_of(counts, ";seventy") > 60


def test_a_stripped_function_is_one_place_with_its_address(shares, tmp_path):
    output("-o", tmp_path / "bare", shares, program="strip")
    addresses = {name: int(address, 16) for address, name in re.findall(r"(\w+) t (\w+)", output(shares, program="nm"))}
    counts, _ = profile("-c", command(tmp_path / "bare", "work", 3))
    assert share_of(counts, rf";bare\+{addresses['work']:#x};bare\+{addresses['seventy']:#x}(;|$)") > 60


def test_the_stack_of_vfork_is_whole(tmp_path):
    counts, _ = profile("-e", "context-switches", "-c", "dash -c '/bin/true; /bin/true'")
    assert samples_of(counts, "__libc_start_main;.*;vfork;") == samples_of(counts, ";vfork;") > 0


def test_a_real_interpreter():
    counts, _ = profile("--native", "-c", command(RUBY, "--disable-gems", "-e", "3_000_000.times { |i| i.to_s }"))
    loop = "rb_vm_exec" if os.path.exists(LIBRUBY) else "libruby"  # later versions do not export it
    assert share_of(counts, f"^ruby;.*__libc_start_main;.*ruby_run_node;.*{loop}") > 80
    assert samples_of(counts, "rb_fix2str") > 10


def test_a_failed_command_keeps_its_profile(shares, tmp_path):
    result = run("profile", "-o", tmp_path / "p.folded", "-c", f"{shares} work 1; echo own output; exit 3")
    assert result.returncode == 1 and "exited with status 3" in result.stderr
    assert result.stdout.startswith("own output\n") and "seventy" in table(result.stdout)
    assert "seventy" in (tmp_path / "p.folded").read_text()


def test_running_out_of_memory_is_an_error_that_keeps_the_old_file(tmp_path):
    (tmp_path / "p.html").write_text("old")
    assert "raise --memory" in failure("profile", "--memory", "1M", "-o", tmp_path / "p.html", "-c", "true")
    assert (tmp_path / "p.html").read_text() == "old"


@pytest.mark.parametrize("event, point", [("cycles", "perf.hw.cpu_cycles.sample(2000003)"), ("r1a8", "config(0x1a8).sample("),
                                          ("LLC-load-misses", "perf.hw_cache.ll.read.miss.sample(10007)"),
                                          ("cpu-clock", "task_clock.sample(1003009)")])
def test_the_names_that_perf_uses(event, point):
    result = run("profile", "-v", "-e", event, "-c", "true")
    assert point in result.stderr and (result.returncode == 0 or "cannot attach" in result.stderr), result.stderr


@pytest.mark.parametrize("arguments, message", [
    (["-o", "out.svg"], "tells no format"), (["-o", "missing/out.html"], "No such file"), (["--format", "svg"], "takes html"),
    (["-o", ".", "--format", "html"], "Is a directory"), (["-e", "cylces"], "no event 'cylces'"), (["-F", "0"], "from 1 to 10000"),
    (["-e", "faults", "-F", "99"], "-F is for the timer"), (["--period", "9"], "-F is for the timer"), (["--depth", "x"], "from 1 to"),
    (["--runtime", "user", "-a"], "takes bpf or kmod"), (["--import", "x"], "takes no target"), (["ls"], "give a command to -c"),
    (["-x", "1"], "cannot be combined"), (["-n", "-1"], "-n takes"), (["--alloc", "--off-cpu"], "one subject"),
    (["--alloc", "-a"], "inside a process"),
    (["--alloc", "-F", "9"], "its own rate"), (["--off-cpu", "-e", "faults"], "one subject")])
def test_a_mistake_is_found_before_the_command_runs(tmp_path, arguments, message):
    assert message in failure("profile", "-c", "touch ran", *arguments, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_events_need_privilege(public_folder, tmp_path):
    user = {}
    if os.geteuid() == 0:
        user = {"program": shutil.copy(TSCRIPT, public_folder / "profiler"), "user": NOBODY, "group": NOBODY, "extra_groups": []}
    assert "samples are taken in the kernel" in failure("profile", "-e", "faults", "-c", "true", **user)


def test_the_stack_of_gos_scheduler_has_no_false_frames(build_go):
    counts, _ = profile("-F", 9999, "-c", f"{build_go('busy_runtime')} >/dev/null")
    assert samples_of(counts, "^busy_runtime;runtime.systemstack[^;]*;runtime.gc") > 0
    assert samples_of(counts, "scavenger;|truncated.*;runtime.(systemstack|mcall)[^;]*;runtime.(gc|park)") == 0


@pytest.mark.parametrize("flags", [[], ["-gsplit-dwarf", "-ffunction-sections"]], ids=["whole", "split"])
def test_inlined_functions_and_lines(build_target, tmp_path, monkeypatch, flags):
    """Go's own reader gives the lines."""
    source = (SUITE / "targets/tools/shares.c").read_text().splitlines()
    monkeypatch.chdir(tmp_path)
    for compiler in ("gcc", "clang"):
        counts, _ = profile("-o", tmp_path / "p.pprof", "-c", command(build_target("shares", "-g", *flags, compiler=compiler), "work", 5))
        assert share_of(counts, ";seventy;burn(;|$)") == pytest.approx(70, abs=3)
        listing = pprof(tmp_path, "-top", "-cum", "-lines", tmp_path / "p.pprof")
        callers = {name: source[int(line) - 1] for name, line in re.findall(r" (seventy|thirty) \S*shares.c:(\d+)", listing)}
        assert set(callers) == {"seventy", "thirty"} and all("burn(" in line for line in callers.values())


def test_samples_keep_their_names_when_the_news_of_a_mapping_is_late(shares):
    """The supervisor, which is the command's parent, is stopped until the first samples have been taken out."""
    late = f"kill -STOP $PPID; (sleep 0.3; kill -CONT $PPID) & exec {shares} work 7"
    assert 65 < share_of(profile("--depth", 3, "-c", late)[0], "seventy") < 75
