"""--listen: what /metrics says."""
import collections
import concurrent.futures
import os
import re

import pytest

from harness import BUILD, RUBY, SUITE, TIMEOUT, command, failure, output, running, wait_until
from needs import USER_AND_BPF, needs
from scraping import Page, scrape, serving

MOST_SERIES = 100_000
SCRIPT = """global requests, sizes, last_size, balance, last_of
    probe process.mark("request") {
        route = user_string($arg1)
        requests[route]++; sizes[route] <<< $arg2; last_size[route] = $arg2; balance -= $arg2; last_of[tid()] = $arg2
    }"""
ROUNDS = [(100, 5, "/a"), (50, 1024, "/b"), (7, 1023, "/a"), (1, -3, "/a"), (2, 0, "/b"), (3, 1 << 40, "/b")]


@pytest.fixture(scope="module")
def requests(build_target):
    return build_target("requests")


def line_for(count, size, name):
    return f"{count} {size} {os.fsencode(name).hex()}"


def send(target, *order):
    assert target.ask(line_for(*order)) == "done"


def check_rounds(page, rounds):
    sizes = collections.defaultdict(list)
    for count, size, route in rounds:
        sizes[route] += [size] * 2 * count
    assert page["requests_total"] == page["sizes_count"] == {route: len(values) for route, values in sizes.items()}
    assert page["sizes_sum"] == {route: sum(values) for route, values in sizes.items()}
    assert page["sizes_bucket"] == {(route, bound): sum(value <= float(bound) for value in values) for route, values in sizes.items()
                                    for bound in ["-1", *(str(2 ** bits - 1) for bits in range(41)), "+Inf"]}
    assert page["last_size"] == {route: values[-1] for route, values in sizes.items()}
    assert page["balance"] == {(): -sum(map(sum, sizes.values()))}
    # Each round has a new thread besides the first.
    assert sorted(page["last_of"].values()) == sorted(size for _, size, _ in rounds + rounds[-1:])


@needs("attach")
@pytest.mark.parametrize("runtime", USER_AND_BPF)
def test_each_scrape_has_all_that_came_before_it(requests, runtime):
    with running(requests) as target, serving(f"--runtime={runtime}", "-e", SCRIPT, "-x", target.pid) as run:
        page = scrape(run.address)
        assert (page["requests_total"], page["balance"]) == ({}, {(): 0})
        for number, order in enumerate(ROUNDS):
            send(target, *order)
            page = scrape(run.address)
            check_rounds(page, ROUNDS[:number + 1])
    assert {name: page.types[name] for name in page.types if not name.startswith("tscript_")} == {
        "requests_total": "counter", "sizes": "histogram", "last_size": "gauge", "balance": "gauge", "last_of": "gauge"}
    assert (page.labels("sizes_bucket"), page.labels("last_of")) == (("route", "le"), ("tid",))
    assert page["tscript_build_info"] == {(output("-V").split()[1], runtime): 1}
    assert 'requests["/a"]=216\n' in run.out and run.err == ""


@needs("attach")
def test_a_bundle_that_was_made_without_the_option(requests, tmp_path):
    bundle = output("-p4", "-m", tmp_path / "bundle", "-e", SCRIPT, "-c", requests).strip()
    with running(requests) as target, serving(bundle, "-x", target.pid, program=BUILD / "tscript-run") as run:
        for order in ROUNDS:
            send(target, *order)
        check_rounds(scrape(run.address), ROUNDS)


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["bpf", "kmod"])
def test_in_the_guest(guest, requests, runtime):
    bundle = guest.compile(runtime, "-e", SCRIPT, "-c", requests)
    (guest.folder / "rounds").write_text("".join(line_for(*order) + "\n" for order in ROUNDS))
    client = f"{requests} <{guest.folder}/rounds >/dev/null && busybox wget -q -O - http://127.0.0.1:9464/metrics"
    result = guest.shell("busybox ip link set lo up && " +
                         command(guest.runner, bundle, "--listen", 9464, "-o", "/dev/null", "-c", command("sh", "-c", client)))
    assert (result.returncode, result.stderr) == (0, "tscript: serving http://127.0.0.1:9464/metrics\n")
    check_rounds(Page(result.stdout), ROUNDS)


@needs("attach")
def test_the_methods_of_a_running_ruby():
    program = '$stdout.sync = true; puts "ready"; while gets; 1000.times { "a".swapcase }; puts "done"; end; puts "unharmed"'
    with running(RUBY, "-e", program) as ruby:
        with serving("-x", ruby.pid, "-e", "global calls; probe ruby.cmethod.entry { calls[classname, methodname]++ }") as run:
            assert ruby.ask() == "done"
            page = scrape(run.address)
    assert page.labels("calls_total") == ("classname", "methodname")
    assert page["calls_total"]["String", "swapcase"] == 1000


@pytest.mark.slow
@needs("attach")
def test_a_locked_array_that_changes_while_it_is_read(requests):
    """It is read in pieces. In `held`, some keys stay while others come and go. Those of `crowd` are multiples of the inverse of the hash's
    multiplier, so they collide, and two that are added again exchange their slots. Page would notice one that came twice."""
    script = f"""global held, crowd, turn
        function key(number) {{ return number % 600 * {pow(0x9e3779b97f4a7c15, -1, 1 << 64):#x} }}
        probe begin {{ for (i = 0; i < 1000; i++) {{ held[i, "stays"] = i; crowd[key(i)] = 1 }} }}
        probe process.mark("request") {{
            turn++; delete held[turn * 7 % 3000, "moves"]; held[turn * 11 % 3000, "moves"] = 1
            delete crowd[key(turn)]; delete crowd[key(turn * 7 + 1)]; crowd[key(turn)] = 1; crowd[key(turn * 7 + 1)] = 1
        }}"""
    with running(requests) as target, concurrent.futures.ThreadPoolExecutor() as pool:
        with serving("-o", "/dev/null", "--suppress-time-limits", "-e", script, "-x", target.pid) as run:
            scraping = pool.submit(lambda: [scrape(run.address) for _ in range(8)])
            wait_until(lambda: send(target, 2000, 0, "") or scraping.done(), TIMEOUT)
    for page in scraping.result():
        assert {int(key): value for (key, kind), value in page["held"].items() if kind == "stays"} == {key: key for key in range(1000)}


def page_of(script):
    with serving("-w", "-o", "/dev/null", "-e", script) as run:
        return scrape(run.address)


def test_kinds_and_names():
    page = page_of("""global added, counted_total, counted, lowered, signed, deleted, scaled, share, text, read, up, tscript_errors, a$b, _1
        global took, took_count, absent, texts
        probe begin {
            added += 2; ++added; counted_total++; counted += 2; lowered++; lowered--; signed += added_later() ? 1 : -1; deleted[1]++
            delete deleted[2]; scaled *= 2; share += 0.1; share += 0.2; text = "x"; read = 1; up = read; tscript_errors++; a$b = 4; _1 = 5
            took <<< 1; took_count = 6; texts[1] = "y"
        }
        function added_later() { return 1 }""")
    assert {name: (kind, page[name]) for name, kind in page.types.items() if not name.startswith("tscript_")} == {
        "added_total": ("counter", {(): 3}), "counted_total": ("counter", {(): 1}), "counted_2_total": ("counter", {(): 2}),
        "lowered": ("gauge", {(): 0}), "signed": ("gauge", {(): 1}), "deleted": ("gauge", {"1": 1}), "scaled": ("gauge", {(): 0}),
        "share_total": ("counter", {(): 0.1 + 0.2}), "text_info": ("gauge", {"x": 1}), "script_up": ("gauge", {(): 1}),
        "script_tscript_errors_total": ("counter", {(): 1}), "a_b": ("gauge", {(): 4}), "script_1": ("gauge", {(): 5}),
        "took": ("histogram", {}), "took_count_2": ("gauge", {(): 6}), "texts_info": ("gauge", {("1", "y"): 1})}


def test_labels_are_named_after_keys():
    page = page_of("""global a, b, c, d, names
        probe begin {
            size = 4096; le = 1; __own = 2; value = 3; names[1] = "x"
            a[pid(), pid(), 7, size / 1024, names[1], sprintf("%d", size), le, __own, size ? 1 : 2] = 1
            b["fixed", 0.5] = 1; b[execname(), -1e100] = 2
            c[value] = "text"; d[-9223372036854775807 - 1] = 9223372036854775807
        }""")
    assert page.labels("a") == ("pid", "pid_2", "key3", "size", "names", "size_2", "le_2", "own", "key9")
    assert (page.labels("b"), page["b"]) == (("execname", "key2"), {("fixed", "0.5"): 1, ("tscript", "-1e+100"): 2})
    assert page.labels("c_info") == ("value", "value_2")
    assert page["d"] == {str(-2 ** 63): 2 ** 63 - 1}


@needs("attach")
def test_a_targets_text_stays_text(requests):
    shown = {b'a"} 1\nforged 2\n#': 'a"} 1\nforged 2\n#', b"\\": "\\", b"\\n": "\\n", "é€😀".encode(): "é€😀", b"": "", b"\xff": r"\xff",
             b"\xfe": r"\xfe", rb"\xff": r"\x5cxff", rb"\x5cxff": r"\x5cx5cxff", b"\\\xff": r"\\xff", b"\x1b[2J\r": r"\x1b[2J\x0d",
             b"\xed\xa0\x80": r"\xed\xa0\x80", b"\xc3": r"\xc3", b'"' * 500: '"' * 500}
    script = """global seen, dumped
        probe process.mark("request") { seen[user_string($arg1)] += $arg2; dumped[user_string($arg1)] += $arg2 }
        probe prometheus { @prometheus_dump_array1(dumped, "by_hand", "name") }"""
    with running(requests) as target, serving("-e", script, "-x", target.pid) as run:
        for number, text in enumerate(shown):
            send(target, 1, number, text)
        page = scrape(run.address)
        with open(re.search(r"files are in (.*)", run.stderr.readline())[1] + "/__prometheus") as pipe:
            assert Page(pipe.read())["by_hand"] == page["by_hand"]
    assert page.labels("seen_total") == ("arg1",)
    assert page["seen_total"] == page["by_hand"] == {text: 2 * number for number, text in enumerate(shown.values())}


def test_probe_prometheus_needs_no_folder_and_no_last_newline():
    script = 'global asked; probe prometheus { $value = sprintf("asked %d", ++asked) }'
    with serving("-e", script, env={**os.environ, "XDG_RUNTIME_DIR": "/nonexistent"}) as run:
        assert [scrape(run.address)["asked"] for _ in range(2)] == [{(): 1}, {(): 2}]
    assert run.err == ""


def test_the_oldest_series_are_kept_and_the_rest_counted():
    script = """global many, few, sizes
        probe begin { for (i = 0; i < 120000; i++) many[-i]++; for (i = 0; i < 10; i++) { few[i]++; sizes[i] <<< 1 } }"""
    with serving("--suppress-time-limits", "--no-global-var-display", "-e", script) as run:
        page = scrape(run.address)
    room = MOST_SERIES - 10 - 10 * 45
    assert list(page["many_total"]) == [str(-number) for number in range(room)]
    assert (len(page["few_total"]), len(page["sizes_count"])) == (10, 10)
    assert page["tscript_series_left_out"] == {"many_total": 120000 - room, "few_total": 0, "sizes": 0}
    assert f"left out {120000 - room} series of many_total" in run.err


@pytest.mark.slow
def test_long_labels_are_bounded_in_bytes():
    script = """global wide, after
        probe begin { text = sprintf("%500s", ""); for (i = 0; i < 2000; i++) wide[i, text] <<< 1; after = 1 }"""
    with serving("--suppress-time-limits", "--no-global-var-display", "-e", script) as run:
        page = scrape(run.address)
    assert 31 << 20 < len(page.text) < 32 << 20 and page["after"] == {(): 1}
    assert len(page["wide_bucket"]) + 2 * len(page["wide_sum"]) + page["tscript_series_left_out"]["wide"] == 2000 * 45


@needs("attach")
def test_tscripts_own_metrics(requests):
    script = """global keys probe process.mark("request") { if ($arg2) error("no"); keys[$arg3]++ }
                probe process.mark("absent") { keys[0]++ }"""
    with running(requests) as target:
        with serving("--suppress-handler-errors", "--memory=64M", "-o", "/dev/null", "-e", script, "-x", target.pid) as run:
            before = scrape(run.address)
            send(target, 3, 1, "")
            send(target, 5000, 0, "")
            page = scrape(run.address)
    assert (before["tscript_errors_total"], page["tscript_errors_total"], page["tscript_unmatched_probes"]) == ({(): 0}, {(): 6}, {(): 1})
    assert before["tscript_script_memory_bytes"][()] + 5000 * 16 < page["tscript_script_memory_bytes"][()] < 64 << 20
    assert page["tscript_script_memory_limit_bytes"] == {(): 64 << 20}
    assert page["tscript_resident_memory_bytes"].keys() == {"controller", "supervisor"}
    assert set(page["tscript_skipped_hits_total"].values()) == {0}


@needs("attach")
def test_lost_records_are_those_that_were_not_printed(requests):
    """Nothing reads the output while the target runs."""
    with running(requests) as target:
        with serving("--on-full=drop", "-e", 'global n probe process.mark("request") { n++; println($arg3) }', "-x", target.pid) as run:
            send(target, 100_000, 0, "")
            os.set_blocking(run.stdout.fileno(), False)
            with concurrent.futures.ThreadPoolExecutor() as pool:
                scraping, printed = pool.submit(scrape, run.address), []
                wait_until(lambda: printed.append(run.stdout.buffer.read() or b"") or scraping.done())
            os.set_blocking(run.stdout.fileno(), True)
    lost = scraping.result()["tscript_lost_records_total"][()]
    assert lost and (b"".join(printed).decode() + run.out).count("\n") + lost == 200_000 + 1


def test_a_script_with_nothing_to_serve_is_told_so():
    with serving("-e", "global n probe timer.s(100) { println(++n) }") as run:
        assert all(name.startswith("tscript_") for name in scrape(run.address).series)
    assert "only tscript's own metrics are served" in run.err


@pytest.mark.parametrize("option", [("--remote", "nowhere", "--remote-shell", "false"), ("--replay", SUITE / "formats")])
def test_only_a_live_run_here_is_served(option):
    assert f"so it takes no {option[0]}" in failure("--listen", 0, *option, "-e", "probe begin {}")
