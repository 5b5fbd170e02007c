"""Measures tscript beside its peers, in one run. Usage: run.py BUILD_FOLDER [CASE...]"""
import os
import pathlib
import subprocess
import sys
import tempfile

import cases_adapters
import cases_commands
import cases_hits
import cases_metrics
import cases_profiles
import cases_reading
import cases_recording
import cases_sites
import cases_threads

CASES = (cases_hits.CASES | cases_adapters.CASES | cases_commands.CASES | cases_threads.CASES | cases_recording.CASES
         | cases_reading.CASES | cases_sites.CASES | cases_profiles.CASES | cases_metrics.CASES)
INSIDE = "TSCRIPT_BENCH_HAS_MOUNTS"


def mount_for_bpftrace() -> None:
    """It needs tracefs and debugfs, so the benchmark starts again in a mount namespace of its own."""
    if INSIDE not in os.environ:
        os.execvpe("unshare", ["unshare", "--mount", sys.executable, "-B", *sys.argv], {**os.environ, INSIDE: "1"})
    for kind, place in [("debugfs", "/sys/kernel/debug"), ("tracefs", "/sys/kernel/tracing")]:
        if not os.path.ismount(place):
            subprocess.run(["mount", "-t", kind, "none", place], check=True)


def main() -> None:
    if os.geteuid() != 0:
        sys.exit("bpftrace needs root, and so does this benchmark")
    if unknown := set(sys.argv[2:]) - set(CASES):
        sys.exit(f"no case {', '.join(sorted(unknown))}; there are {', '.join(CASES)}")
    mount_for_bpftrace()
    build = pathlib.Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory(prefix="tscript-bench-") as cache:
        os.environ["TSCRIPT_CACHE"] = cache
        missed = [name for name in sys.argv[2:] or CASES if not CASES[name](build)]
    sys.exit(f"Goals missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
