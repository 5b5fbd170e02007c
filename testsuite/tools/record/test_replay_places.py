"""Functions in recordings, under the names that work live."""
import pytest

from harness import failure
from traces import record, replay


@pytest.fixture(scope="module")
def writes(build_target):
    return build_target("writes", "-g")


@pytest.fixture(scope="module")
def recorded_main(writes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trace")
    record(folder, 'process.function("main")', writes, 1)
    return folder


@pytest.mark.parametrize("point", ['process.function("main")', 'process("./writes").function("main")', 'process("writes").function("m*")',
                                   'process.function("main@writes.c")', 'process.function("main@kernel/writes.c:*")'])
def test_a_function_is_replayed_by_the_names_that_work_live(recorded_main, point):
    assert replay(recorded_main, f"probe {point} {{ println($argc) }}") == "2\n"


@pytest.mark.parametrize("point", ['process("./other").function("main")', 'process("/elsewhere/writes").function("main")',
                                   'process.function("mai")', 'process.function("main").return', 'process.function("main@rites.c")'])
def test_other_functions_were_not_recorded(recorded_main, point):
    assert "was not recorded" in failure("--replay", recorded_main, "-e", f"probe {point} {{}}")


def test_recording_an_alias_for_a_function_of_the_target(writes, tmp_path):
    (tmp_path / "own.tp").write_text('probe own.start = process.function("main") { words = $argc }')
    record(tmp_path / "trace", "own.start", writes, 1, options=["-I", tmp_path])
    assert replay(tmp_path / "trace", "probe own.start { println(words) }") == "2\n"
