"""What may run only in the guest: probes of the whole system, of functions, and the life of a module."""
import os
import re
import shutil

import pytest

from guest import Guest
from harness import BUILD, MINE, ROOT, RUBY, SUITE, command, failure, output, run, succeeded
from machines import by_machine, is_call
from needs import needs, unmet

RUNTIMES = pytest.mark.parametrize("runtime", ["bpf", "kmod"])


@pytest.fixture
def spare_guest(public_folder):
    """A guest for one test, whose CPUs really run at the same time."""
    machine = Guest(public_folder, parallel=True)
    yield machine
    machine.stop()
    machine.check_log()


@RUNTIMES
def test_context_switches(guest, runtime):
    bundle = guest.compile(runtime, "-e", """
        global n; probe kernel.trace("sched_switch") { n[kernel_string($next->comm)] <<< 1 }
        probe end { foreach (c in n- limit 10) printf("%6d %s\\n", @count(n[c]), c) }""")
    assert re.search(r"^ *\d+ tscript-run$", succeeded(guest.run_bundle(bundle, "-T", 0.5)), re.M)


@RUNTIMES
def test_functions(guest, runtime, build_target):
    bundle = guest.compile(runtime, "-e", f"""
        global n, order
        probe kernel.function("ksys_write").call {{ {MINE} n["call", $fd] += $count; if (order < "ab") order .= "a" }}
        probe kernel.function("ksys_writ?") {{ {MINE} if (order < "ab") order .= "b" }}
        probe kernel.function("ksys_write").return {{ {MINE} n["return", $fd] += $return }}
        probe kprobe.function("vfs_write") {{ {MINE} n["kprobe", 0]++ }}
        probe kprobe.function("vfs_write").return {{ {MINE} n["kretprobe", 0]++ }}
        probe module("9p").function("v9fs_file_open") {{ {MINE} if ($inode == $file->f_inode) n["module", 0] = 1 }}
        probe module("9pnet").trace("9p_client_req") {{ {MINE} n["module tracepoint", 0] = 1 }}
        probe end {{ foreach (total = [what+, fd] in n) printdln(" ", what, fd, total); log(order) }}""")
    result = guest.run_bundle(bundle, "-v", "-c", command(build_target("writes"), 400))
    assert result.stdout.splitlines() == ["call 7 900", "call 8 300", "kprobe 0 400", "kretprobe 0 400", "module 0 1",
                                          "module tracepoint 0 1", "return 7 900", "return 8 300", "ab"], result.stderr
    assert result.stderr.count("using fentry") == (6 if runtime == "bpf" and guest.has_fentry else 0)


@RUNTIMES
def test_a_timer_loses_nothing_under_load_and_sampling(spare_guest, runtime, build_target):
    """Both kinds of handler add to the same element, and the sampler's value is too large to mistake."""
    guest = spare_guest
    bundle = guest.compile(runtime, "-e", f"@define is_write %( {is_call('write')} %)" """
        global a, samples
        probe kernel.trace("sys_enter") { if (@is_write && execname() == "writes") a[1] <<< 1 }
        probe timer.profile.freq.hz(2000) { a[1] <<< 1 << 32; samples++ }
        probe timer.ms(10), end { println(@count(a[1]), " ", @sum(a[1])); delete a }
        probe end { println(samples) }""")
    writes = command(build_target("writes"), 200000)
    *parts, samples = succeeded(guest.run_bundle(bundle, "-c", f"taskset 1 {writes} & taskset 2 {writes}; wait")).splitlines()
    count, total = map(sum, zip(*[map(int, part.split()) for part in parts]))
    assert int(samples) > 100 and len(parts) > 10
    assert (count, total) == (400000 + int(samples), 400000 + (int(samples) << 32))


@RUNTIMES
def test_a_handler_inside_a_handler(guest, runtime, build_target):
    """The read faults, which fires the second probe while the first holds the lock that both need."""
    fault, address = by_machine(x86_64=('trace("page_fault_kernel")', "$address"), arm64=('function("fixup_exception")', "0x7000dead0000"))
    bundle = guest.compile(runtime, "-e", f"""
        global n, writes
        probe kernel.trace("sys_enter") {{ {MINE} if ({is_call("write")}) {{ n = n + 1; writes++; user_string(0x7000dead0000, "") }} }}
        probe kernel.{fault} {{ {MINE} if ({address} == 0x7000dead0000) n = n + 1 }}
        probe end {{ println(writes, " ", n) }}""")
    result = guest.run_bundle(bundle, "-c", command(build_target("writes"), 50))
    assert result.stdout == "50 50\n"
    assert re.fullmatch(r"tscript: warning: skipped hits: \d+ waited too long[^\n]*\n", result.stderr)


@needs("x86_64")
def test_a_module_in_an_nmi(guest):
    """The guest's sysrq sends an NMI to the other CPU, which then runs the handler."""
    bundle = guest.compile("kmod", "-e", """
        global n probe kernel.trace("nmi_handler") { n[kernel_string(8, "in an NMI"), gettimeofday_s() > 0] <<< 1 }
        probe end { foreach ([text, clock] in n) println(text, " ", clock) }""")
    result = guest.run_bundle(bundle, "-c", "taskset 2 timeout 2 sh -c 'while :; do :; done' & sleep 1; "
                              "taskset 1 sh -c 'echo l >/proc/sysrq-trigger'; wait")
    assert "WARNING:" not in guest.console()[guest.log_seen:]
    guest.log_seen = len(guest.console())  # it has the backtraces that were asked for
    assert succeeded(result) == "in an NMI 1\n"


@RUNTIMES
def test_markers_of_the_whole_system(guest, runtime, build_target):
    bundle = guest.compile(runtime, "-e", 'global n probe process.mark("hit") { n++; if (n == 1) log("seen") }')
    assert "no running process has that marker" in guest.run_bundle(bundle).stderr
    result = guest.shell(f"""
        cp {build_target("watchful")} /tmp/watchful; coproc /tmp/watchful
        look() {{ echo >&${{COPROC[1]}}; read -r line <&${{COPROC[0]}}; }}
        look; echo $line
        {guest.runner} {bundle} >/tmp/seen & tracer=$!
        until grep -q seen /tmp/seen; do look; sleep 0.05; done
        look; echo $line
        kill $tracer; wait $tracer
        look; echo $line""")
    assert succeeded(result) == "semaphore 1, code intact\nsemaphore 2, code patched\nsemaphore 1, code intact\n"


def test_another_build_is_refused_without_a_target(guest, build_target):
    program = shutil.copy(build_target("variables", "-g"), guest.folder / "rebuilt")
    bundle = guest.compile("bpf", "-e", f'probe process("{program}").function("main") ? {{ }}')
    shutil.copy(build_target("variables", "-O0", "-g"), program)
    result = guest.run_bundle(bundle, "-T", 1)
    assert result.returncode == 1 and "compiled for another build of this file" in result.stderr


@needs("ruby-markers")
def test_a_running_ruby_is_refused(guest):
    bundle = guest.compile("bpf", "-e", "probe ruby.cmethod.entry { }")
    result = guest.shell(f"""coproc {RUBY} --disable-gems -e 'puts; $stdout.flush; gets'; read <&${{COPROC[0]}}
                             {guest.runner} {bundle}""")
    assert result.returncode == 1
    assert "this Ruby crashes when its method markers are on, and tscript can prevent that only" in result.stderr


@RUNTIMES
@pytest.mark.parametrize("cycles", [12, pytest.param(200, marks=pytest.mark.soak)])
def test_nothing_is_left_behind(guest, runtime, cycles, build_target):
    bundle = guest.compile(runtime, "--memory=4M", "-e", """
        global n
        probe kernel.trace("sys_enter"), kernel.function("vfs_write").return, timer.profile { n[execname()] <<< 1 }
        probe timer.ms(20) { foreach (name in n limit 1) log("counted"); if (name != "") exit() }""")
    result = guest.shell(f"""
        (while :; do {build_target("writes")} 100000; done) & load=$!
        cycle() {{
            {guest.runner} {bundle} >>/tmp/cycles 2>>/tmp/complaints & tracer=$!
            if (($1 % 3 == 0)); then sleep 0.$(($1 % 7 / 2))$(($1 % 10)); kill -9 $tracer; fi
            wait $tracer
            while grep -qs ts-janitor /proc/[0-9]*/comm; do sleep 0.01; done
        }} 2>/dev/null
        state() {{
            sleep 2; echo 2 >/proc/sys/vm/drop_caches; sleep 1
            grep -c tscript /proc/modules; bpftool prog show | wc -l; bpftool map show | wc -l
            grep -E 'VmallocUsed|SUnreclaim' /proc/meminfo | tr -dc '0-9\\n'
        }}
        for turn in 1 2 3; do cycle $turn; done; state; : >/tmp/cycles
        for turn in $(seq {cycles}); do cycle $turn; done; state
        kill $load; grep -c counted /tmp/cycles; grep -v 'skipped hits' /tmp/complaints >&2; rm /tmp/complaints""", seconds=900)
    *numbers, counted = map(int, succeeded(result).split())
    before, after = numbers[:5], numbers[5:]
    assert counted >= cycles * 2 // 3
    assert after[:3] == before[:3] and after[0] == 0
    # In KiB. One leaked region would be 5,120.
    assert after[3] - before[3] < 1024 and after[4] - before[4] < 1024


@needs("native-guest")
def test_a_bundle_for_another_kernel(guest, host_bpf):
    bundle = guest.compile("bpf", "-e", f'probe kernel.trace("sys_enter") {{ {MINE} }}')
    if guest.release == output("-r", program="uname").strip():
        unmet("this machine runs the guest's kernel")
    assert f"compiled for kernel {guest.release}" in failure(bundle, "-c", "true", program=BUILD / "tscript-run")


def test_types_from_a_compressed_kernel(guest, tmp_path):
    shutil.copytree(guest.root / "boot", tmp_path / "boot")
    assert "$next:" in output(*guest.kernel_options, "--sysroot", tmp_path, "-L", 'kernel.trace("sched_switch")')


def test_compiling_in_the_guest(guest):
    """Without BTF, bpf is ruled out, and the choice falls on a module."""
    script = 'probe kernel.trace("sched:sched_swit*") { log($$name); exit() }'
    assert succeeded(guest.shell(command(guest.tscript, "-e", script))).startswith("sched_switch\n")
    private = "unshare -m sh -c"
    hidden = "mount -t tmpfs none /sys/kernel/btf; exec " + command(guest.tscript, "-v", "-e")
    result = guest.shell(f"{private} {command(hidden + ' ' + command(script))}")
    assert "this kernel has no BTF" in result.stderr
    if guest.headers.is_relative_to(guest.root):
        unmet("the guest sees only headers that are installed, and those of its kernel are not")
    assert succeeded(guest.shell(command(guest.tscript, "doctor"))).count("yes") == 9
    # Under emulation kbuild takes minutes, so its part comes from a cache that is filled here.
    cache = guest.folder / "cache"
    output("-r", guest.release, "-p4", "-m", guest.folder / "warm", "-e", "probe timer.profile { }",
           env={**os.environ, "TSCRIPT_CACHE": str(cache)})
    result = guest.shell(f"TSCRIPT_CACHE={cache} {private} " + command(hidden + " 'probe timer.profile { exit() }'"), seconds=600)
    assert (result.returncode, "using the kmod runtime" in result.stderr) == (0, True), result.stderr


def test_a_stored_bundle_runs(guest, hits):
    result = guest.run_bundle(guest.compile("bpf", SUITE / "formats" / "sample.tp"), "-G", "label=stored", "-c", command(hits, 1, 10))
    assert (result.stdout, result.stderr) == ((SUITE / "formats" / "sample.out").read_text(), "tscript: warning: careful\n")


def test_the_runner_has_no_compiler(tmp_path):
    runner = BUILD / "tscript-run"
    llvm = re.compile(r" LLVM|_ZN4llvm")
    assert llvm.search(output(BUILD / "tscript", program="nm")) and not llvm.search(output(runner, program="nm"))
    (tmp_path / "a.tp").write_text("probe oneshot { }")
    assert "not a tscript bundle" in failure(tmp_path / "a.tp", program=runner)
    assert run("-e", "probe oneshot { }", program=runner).returncode == 1


def test_signing(spare_guest, tmp_path):
    """The guest has never heard of our key, so openssl checks the signature. It cannot stop enforcing them."""
    guest = spare_guest
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    run("req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=tscript test key", "-keyout", key, "-out", certificate,
        program="openssl", check=True)
    bundle = guest.compile("kmod", "--sign-key", key, "--sign-cert", certificate, "-e", 'probe oneshot { log("loaded") }')
    data = open(bundle, "rb").read()
    end = data.index(b"~Module signature appended~\n") - 12
    start = end - int.from_bytes(data[end + 8:end + 12], "big")
    name = data.index(b"tscript_", data.index(guest.release.encode()))
    (tmp_path / "module").write_bytes(data[data.index(b"\x7fELF", name):start])
    (tmp_path / "signature").write_bytes(data[start:end])
    run("cms", "-verify", "-binary", "-noverify", "-inform", "DER", "-in", "signature", "-content", "module", "-certfile", certificate,
        program="openssl", cwd=tmp_path, check=True)
    assert succeeded(guest.run_bundle(bundle)) == "loaded\n"
    guest.shell("echo 1 >/sys/module/module/parameters/sig_enforce")
    assert "accepts only modules signed with a key that it trusts" in guest.run_bundle(bundle).stderr


def test_a_group_traces_without_root(guest, build_target):
    """By the commands in docs/kernel.md. The guest has no names for users or groups."""
    recipe = re.findall(r"^sudo ((?:install|setcap|sysctl) .*)", (ROOT / "docs" / "kernel.md").read_text(), re.M)
    setup = "; ".join(recipe).replace("build/tscript", guest.tscript).replace("/usr/local/bin", "/tmp")
    setup = setup.replace(" tracing ", " 4242 ").replace("sysctl", "busybox sysctl -w")
    script = f"""global n probe syscall.write, vfs.write {{ {MINE} n[name]++ }} probe timer.profile {{ }}
                 probe end {{ println(symname(__kernel_symbol("vfs_read"))) }}"""
    target = f"grep CapPrm /proc/self/status; exec {build_target('writes')} 40"

    def as_user(groups, *words):
        return guest.shell(command("setpriv", "--reuid=1000", "--regid=1000", groups, "sh", "-c", command(*words)), seconds=300)

    assert len(recipe) == 3 and succeeded(guest.shell(f"set -e; {setup}")) == ""
    assert sorted(succeeded(as_user("--groups=4242", "/tmp/tscript", "-e", script, "-c", target)).splitlines()) == [
        "CapPrm:\t0000000000000000", 'n["vfs.write"]=40', 'n["write"]=40', "vfs_read"]
    markers = ["-e", 'global n probe process.mark("hit") { n++ }', "-c", command(build_target("hits"), 1, 5)]
    assert succeeded(as_user("--groups=4242", "/tmp/tscript", *markers)) == "n=5\n"
    assert "Permission denied" in as_user("--clear-groups", "/tmp/tscript", "-e", script).stderr
    refused = as_user("--clear-groups", guest.runner, guest.compile("bpf", "-e", "probe timer.profile { }"))
    assert refused.returncode == 1 and "needs root, or the capabilities" in refused.stderr
    guest.shell("rm /tmp/tscript; echo 3 >/proc/sys/kernel/perf_event_paranoid")


def test_a_second_module_needs_no_kbuild(guest, tmp_path, monkeypatch):
    guest.compile("kmod", "-e", "probe timer.profile { }")
    (tmp_path / "make").symlink_to("/bin/false")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    bundle = guest.compile("kmod", "-e", f'global n probe timer.profile {{ if (!n++) log("{tmp_path}"); exit() }}')
    assert succeeded(guest.run_bundle(bundle)) == f"{tmp_path}\n"


def test_a_module_by_kbuild_alone(guest, tmp_path):
    """As for a kernel that was linked with LTO. Only tscript reads .config, so the module still suits the guest."""
    headers = tmp_path / "lib" / "modules" / guest.release / "build"
    headers.mkdir(parents=True)
    for path in guest.headers.iterdir():
        if path.name == ".config":
            (headers / path.name).write_text(path.read_text() + "CONFIG_LTO_CLANG=y\n")
        else:
            (headers / path.name).symlink_to(path.resolve())
    bundle = output(*guest.kernel_options, "--sysroot", tmp_path, "-p4", "-m", guest.folder / "whole", "-e",
                    'probe timer.profile { if (!n++) log("ran"); exit() } global n',
                    env={**os.environ, "TSCRIPT_CACHE": str(tmp_path / "cache")})
    assert succeeded(guest.run_bundle(bundle.strip())) == "ran\n" and not list(tmp_path.glob("cache/*"))


def test_a_stored_bundle_with_events_and_a_file(guest):
    bundle = guest.compile("bpf", SUITE / "formats" / "perf.tp")
    line = command(guest.runner, bundle, "-c", "sh -c 'cat /tmp/run/*/faults'")
    result = guest.shell(f"mkdir /tmp/run; XDG_RUNTIME_DIR=/tmp/run {line}; rmdir /tmp/run")
    assert (result.returncode, result.stdout) == (0, "1 1 1\n"), result.stderr
