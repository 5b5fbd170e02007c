"""Unpacks a peer of `make bench` from Debian sid, or the guest's kernel, and prints the folder that has its files.

    unpack_for_bench.py bpftrace|uftrace|kernel"""
import sys

import pytest

import guest
import releases

name, = sys.argv[1:]
try:
    print(guest.unpack_kernel(guest.guest_release()) if name == "kernel" else releases.fetch("sid", name))
except pytest.skip.Exception as reason:
    sys.exit(f"cannot unpack {name}: {reason}")
