"""The target is unharmed, whatever the script reads and whatever becomes of tscript."""
import os
import random
import signal
import time

import pytest

from harness import BUILDS, children, command, controller_of, is_gone, output, run, start, trace, wait_until

READ = 'probe process.mark("address") { try { log("[" . user_string($arg1) . "]") } catch { log("fault") } }'
FAULT_ON_EVERY_HIT = """
    global a
    probe process.mark("hit") { try { user_string(0x7000dead0000 + $arg1) } catch { a[$arg1] = a[$arg1] + 1 } }"""


@pytest.fixture
def memory(build_target):
    return build_target("memory")


def script_lines(text):
    lines = text.splitlines()
    lines.remove("survived")
    return lines


@pytest.mark.parametrize("mode, address", [("null", "0x0"), ("wild", "0x7000dead0000")])
@pytest.mark.parametrize("read", ["user_string", "user_long_error"])
def test_a_bad_read_is_a_script_error(memory, as_user, mode, address, read):
    result = run("-e", f'probe process.mark("address") {{\n  println({read}($arg1))\n}}', "-c", command(memory, mode), **as_user)
    assert (result.stdout, result.returncode) == ("survived\n", 1)
    assert result.stderr.startswith("<input>:2:11: error: user ")
    assert f'copy fault at {address}, in probe process.mark("address") [runtime]' in result.stderr


def test_integers_and_lengths_at_the_edge_of_memory(memory):
    script = """global turn probe process.mark("address") { if (++turn != 3) next
                    printf("%s %x %d ", user_string_n($arg1, 4), user_uint32($arg1), user_char($arg1 + 3))
                    try { user_long_error($arg1) } catch { log("fault") } }"""
    assert script_lines(trace(script, memory)) == ["over 7265766f 114 fault"]


def test_strict_seccomp(memory):
    script = READ + ' probe process.mark("address") { println(gettimeofday_s() > 0) }'
    assert script_lines(trace(script, memory, "strict")) == ["[strict]", "1", "fault", "1"]


@pytest.mark.parametrize("runs", [10, pytest.param(200, marks=pytest.mark.soak)])
def test_killing_tscript_while_every_hit_faults(hits, runs):
    for turn in range(runs):
        with start("-e", FAULT_ON_EVERY_HIT, "-c", f"{hits} 4 -1; echo status $?") as process:
            assert process.stdout.readline() == "running\n"
            controller = controller_of(process)
            supervisor, = children(controller)
            time.sleep(0.003 * (turn % 10))
            os.kill(controller, signal.SIGKILL)
            wait_until(lambda: is_gone(supervisor))
            assert process.communicate(timeout=30)[0].splitlines()[-1] == "status 0"


@pytest.mark.parametrize("runs", [20, pytest.param(300, marks=pytest.mark.soak)])
@pytest.mark.parametrize("victim", ["controller", "supervisor"])
def test_a_kill_while_processes_are_starting(hits, runs, victim):
    """The supervisor spends most of this time injecting the agent."""
    chance = random.Random(1)
    work = f"echo go; for i in $(seq 30); do {hits} 2 100 || echo harmed; done; echo done"
    for _ in range(runs):
        with start("-e", 'global n probe process.mark("hit") { n++ }', "-c", work) as process:
            assert process.stdout.readline() == "go\n"
            controller = controller_of(process)
            pid = controller if victim == "controller" else children(controller)[0]
            time.sleep(chance.uniform(0, 0.01))
            os.kill(pid, signal.SIGKILL)
            lines = process.stdout.read().split()
            assert "done" in lines and "harmed" not in lines


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_code_and_semaphore_are_put_back(build_target, ending):
    def look():
        print(file=process.stdin, flush=True)
        return process.stdout.readline()

    with start("-e", 'probe process.mark("hit") { } probe end { warn("end") }', "-c", build_target("watchful")) as process:
        assert look() == "semaphore 2, code patched\n"
        controller = controller_of(process)
        supervisor, = children(controller)
        os.kill(controller, ending)
        wait_until(lambda: is_gone(supervisor))
        assert look() == "semaphore 1, code intact\n"
        assert process.communicate()[1] == ("" if ending == signal.SIGKILL else "tscript: warning: end\n")


def test_the_command_inherits_what_it_would_untraced():
    look = "env | sort; ls /proc/self/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; cat"
    traced = output("-e", 'probe process.mark("absent") ? { }', "-c", command("sh", "-c", look), input="typed\n")
    assert traced == output("-c", look, program="sh", input="typed\n")


@pytest.mark.parametrize("setting", ["--default-signal=URG", "--ignore-signal=URG", "--block-signal=URG"])
def test_the_signal_that_speeds_up_a_start_leaves_no_trace(hits, setting):
    """A blocked signal stays pending across an exec, so the shell's own is there at each start."""
    look = f"kill -URG $$; {hits} 1 5; exec grep -E '^(Sig(Pnd|Blk|Ign)|ShdPnd)' /proc/self/status"
    words = ["env", setting, "bash", "-c", look]
    assert trace('global n probe process.mark("hit") { n++ }', *words) == output(*words[1:], program="env") + "n=5\n"


@pytest.mark.parametrize("runs, size", [(3, 2), pytest.param(60, 2, marks=pytest.mark.soak),
                                        pytest.param(6, 256, marks=pytest.mark.soak)])
def test_a_target_that_scribbles_on_the_region_cannot_crash_or_hang_tscript(build_target, runs, size):
    script = """global a, s, t probe process.mark("hit") {
                    a[sprint($arg1 % 100)] <<< $arg1; s[$arg1 % 4] = sprint($arg1); t[tid()] = s[0] . t[tid()]; print("") }
                probe timer.ms(1), end {
                    foreach (k in a- limit 3) n += @max(a[k]); foreach (i in s+) n += strlen(s[i]); delete t }"""
    for seed in range(runs):
        result = run("--suppress-handler-errors", "-e", script, "-c", command(build_target("scribbler"), seed, size))
        assert result.returncode in (0, 1)
        assert "scribbled" in result.stdout


@pytest.mark.parametrize("store, read", [
    ("g = text", "println(strlen(g))"),
    ("g[$arg1] = text", "foreach (k in g+) println(strlen(g[k]))"),
    ("g[tid()] = text", "foreach (k in g+) println(strlen(g[k]))"),
    ("g[text] <<< 1", "foreach (k+ in g) println(strlen(k))"),
    ("g[tid(), text] = 1", "foreach ([t, k+] in g) println(strlen(k))"),
], ids=["global", "value", "value by thread", "key", "key by thread"])
def test_a_string_whose_length_was_overwritten_stays_within_the_limit(build_target, store, read):
    script = f'global g probe process.mark("hit") {{ text = "needle" . sprint($arg1); {store} }} probe end {{ {read} }}'
    for length in (1 << 32, (1 << 64) - 1):
        found, seen = output("-DMAXSTRINGLEN=200", "-e", script, "-c", command(build_target("scribbler"), "needle", 8, length)).split()
        assert int(found) >= 1
        assert int(seen) <= 199


@pytest.mark.parametrize("how, handler", [("ring", 'printf("%d%d%d%d\\n", $arg1, $arg1, $arg1, $arg1)'),
                                          ("lock", "m = m * 2 + 1; n = n * 2 + 1")], ids=["ring", "lock"])
def test_a_hit_does_not_wait_for_ever_on_what_the_target_overwrote(build_target, how, handler):
    """Getting the first lock must not make each hit wait anew for the second."""
    result = run("-w", "-e", f'global m, n probe process.mark("hit") {{ {handler} }}', "-c", command(build_target("scribbler"), how))
    assert "went on" in result.stdout
    assert result.returncode in (0, 1)


@pytest.mark.parametrize("compiler, flags", BUILDS)
def test_faults_however_the_target_was_built(build_target, compiler, flags):
    memory = build_target("memory", *flags, compiler=compiler)
    for mode, lines in [("all", ["[]", "[edge]"] + ["fault"] * 5 + ["[still fine]"]), ("operand", ["fault", "[no longer bad]"]),
                        ("blocked", ["fault", "fault"]), ("strict", ["[strict]", "fault"])]:
        assert script_lines(trace(READ, memory, mode)) == lines


@pytest.mark.parametrize("body, last", [
    ("n[$arg1]++", ""),
    ('n[$arg1]++; seen[user_string($arg2, "bad")]++', "200\n"),
    ('n[$arg1]++; seen[sprint(user_string($arg2, "bad"))]++; ' + "if (n[0] < 0) n[1] = gettimeofday_ns(); " * 400, "200\n"),
    ('n[$arg1]++; seen[""] = crowd($arg1)', ""),
], ids=["short", "with faults", "not optimised", "embedded C"])
def test_a_hit_keeps_registers_and_the_flags_that_matter(build_target, body, last):
    script = ('global n, seen, flags probe process.mark("flag") { flags++ }'
              f'probe process.mark("registers") {{ {body} }}'
              'probe end { foreach (k in n) if (n[k] == 3) keys++; println(keys, " ", flags); if (seen["bad"]) println(seen["bad"]) }')
    if "crowd" in body:
        names = [f"v{number}" for number in range(24)]
        script += ("function crowd:long(seed:long) %{ volatile int64_t *from = &STAP_ARG_seed; long " +
                   ", ".join(f"{name} = *from" for name in names) + "; " +
                   "".join(f"*from = {name}; " for name in names) + "STAP_RETURN(*from); %}")
    assert output("-gw", "--runtime=user", "-e", script, "-c", build_target("keeps")) == "0 changed\n0000000\n1111111\n100 14\n" + last


@pytest.mark.parametrize("size", [512, 129, 64])
def test_strings_of_every_length_and_alignment(build_target, size):
    script = r"""global right, wrong
        function expected(length) { for (i = 0; i < length; i++) text .= sprintf("%c", i % 2 ? 1 : 0x80 + i % 100); return text }
        probe process.mark("text") {
            part = $arg2 * 7 % 11 + $arg2 / 2
            if (user_string($arg1) == expected($arg2) && user_string_n($arg1, part) == expected(part < $arg2 ? part : $arg2))
                right[user_string($arg1)]++
            else
                wrong++
        }
        probe end { foreach (text in right) { keys++; total += right[text] } println(keys, " ", total, " ", wrong) }"""
    result = run("-w", f"-DMAXSTRINGLEN={size}", "-e", script, "-c", build_target("texts"))
    assert (result.stdout, "was cut" in result.stderr) == (f"{min(151, size)} {151 * 92} 0\n", size < 151)
