"""Reading both clocks in the hits of the workload `sandboxed`, whose first comes before its filter."""
TIMES = 'probe process.mark("hit") { printdln(" ", gettimeofday_ns(), local_clock_ns()) }'


def check_times(text, hits, start, end):
    wall, steady = zip(*(map(int, line.split()) for line in text.replace("survived\n", "", 1).splitlines()))
    assert "survived" in text and len(wall) == hits + 1
    assert [start, *wall, end] == sorted([start, *wall, end])
    assert list(steady) == sorted(steady) and 0 < steady[-1] - steady[0] < end - start
