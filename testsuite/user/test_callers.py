"""The innermost part of a user stack."""
from harness import trace


def test_ucallers(hits):
    script = """probe process.mark("hit") { log(ubacktrace()); log(ucallers(1)); log(ucallers(3)); log(ucallers(99)); log(ucallers(-1)) }"""
    whole, *parts = trace(script, hits, 1, 1).splitlines()
    assert len(whole.split()) > 2 and parts == [whole.split()[0], " ".join(whole.split()[:3]), whole, whole]
