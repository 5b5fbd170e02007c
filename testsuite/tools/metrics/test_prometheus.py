"""A real Prometheus adds up three runs."""
import collections
import contextlib
import random

import pytest

from harness import TIMEOUT, running, wait_until
from needs import needs
from scraping import complaints, prometheus, scrape, serving

SCRIPT = """global requests, size_bytes, last_size_bytes, version
    probe begin { version = "one" }
    probe process.mark("request") { route = user_string($arg1); requests[route]++; size_bytes[route] <<< $arg2; last_size_bytes = $arg2 }
    probe prometheus { $value = "# HELP by_hand One.\\n# TYPE by_hand gauge\\nby_hand 1\\n" }"""
ROUTES = {b"/": "/", b'/"a"\\\n': '/"a"\\\n', b"/\xff": r"/\xff", rb"/\xff": r"/\x5cxff"}


@pytest.mark.slow
@needs("attach")
def test_three_instances_under_load(build_target, tmp_path):
    chance, sent = random.Random(1), collections.defaultdict(collections.Counter)
    with contextlib.ExitStack() as stack:
        targets = [stack.enter_context(running(build_target("requests"))) for _ in range(3)]
        runs = [stack.enter_context(serving("-e", SCRIPT, "-x", target.pid)) for target in targets]
        query = stack.enter_context(prometheus(tmp_path, [run.address for run in runs]))

        def load():
            """The instances have sizes of different magnitudes, so their sum is right only if all have the same buckets."""
            for number, target in enumerate(targets):
                count, size, route = chance.randrange(1, 50_000), chance.randrange(1, 30) * 100 ** number, chance.choice(list(ROUTES))
                assert target.ask(f"{count} {size} {route.hex()}") == "done"
                sent[ROUTES[route]][size] += 2 * count

        wait_until(lambda: load() or query("count(count_over_time(requests_total[5m]) >= 6)") == {(): 3 * len(ROUTES)}, TIMEOUT)
        totals = {(route,): sizes.total() for route, sizes in sent.items()}
        wait_until(lambda: query("sum by (route) (requests_total)") == totals, TIMEOUT)
        assert query("sum by (route) (size_bytes_count)") == totals
        assert query("sum(size_bytes_sum)") == {(): sum(size * count for sizes in sent.values() for size, count in sizes.items())}
        assert query("sum(by_hand)") == {(): 3}
        assert query("sum(resets(requests_total[5m])) + sum(tscript_skipped_hits_total)") == {(): 0}
        for share in (0.1, 0.5, 0.9, 0.99):
            found = query(f"histogram_quantile({share}, sum by (route, le) (size_bytes_bucket))")
            for route, sizes in sent.items():
                rank = share * sizes.total()
                exact = min(size for size in sizes if sum(count for other, count in sizes.items() if other <= size) >= rank)
                assert 2 ** (exact.bit_length() - 1) - 1 <= found[route,] <= 2 ** exact.bit_length() - 1
        for run in runs:
            assert complaints(scrape(run.address)) == (0, "")
