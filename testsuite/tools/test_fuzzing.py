"""A short run of each fuzzer, which starts with every input that has ever made it fail, and what they led to."""
import pytest

from fuzzing import fuzz_command
from harness import run, trace


@pytest.mark.parametrize("name, runs", [("front_end", 8000), ("bundle", 5000), ("filter", 5000), ("markers", 3000),
                                        ("metrics", 5000), ("profiles", 2000), ("rtt", 1000), ("flight", 300),
                                        ("programs", 1000), ("texts", 2000), ("traces", 200), ("dwarf", 300), ("variables", 100),
                                        ("frames", 1000)])
def test_a_short_run(name, runs, tmp_path):
    program, *arguments = fuzz_command(name, tmp_path, "-seed=1", f"-runs={runs}")
    result = run(*arguments, program=program)
    assert (result.returncode, f"Done {runs} runs" in result.stderr) == (0, True), result.stderr[-3000:]


def test_wrong_notes_harm_nothing_and_invent_no_value(build_target):
    reads = "".join(f'try {{ println($arg{number}) }} catch {{ println("unreadable") }}' for number in range(1, 5))
    script = f'probe process.mark("misplaced") {{ println("hit") }} probe process.mark("unreadable") {{ {reads} }}'
    assert sorted(trace(script, build_target("bad_notes")).split()) == ["7", "hit", "intact"] + 3 * ["unreadable"]
