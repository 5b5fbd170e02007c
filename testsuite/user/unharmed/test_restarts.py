"""A wait ends as it would untraced, also where the kernel does not say which call a stopped thread is in."""
import time

import pytest

from harness import attached, running
from needs import needs

pytestmark = needs("attach")
COUNT = 'global n probe process.mark("hit") { n++ }'


@pytest.mark.parametrize("call", ["epoll_wait", "read"])
def test_an_ignored_signal_just_after_a_handler_leaves_the_call_interrupted(build_target, call):
    with running(build_target("restarts")) as target, attached(COUNT, target.pid) as tracer:
        assert [target.ask(call) for _ in range(3)] == ["-1 EINTR"] * 3
    assert (tracer.out, tracer.err) == ("n=3\n", "")


@pytest.mark.slow
def test_a_sleep_goes_on_with_the_time_that_is_left(build_target):
    with running(build_target("restarts")) as target:
        assert target.ask("sleep") == "sleeping"
        time.sleep(2)
        with attached(COUNT + "probe end { n = 0 }", target.pid):
            pass
        assert target.stdout.readline() == "0 10\n"
