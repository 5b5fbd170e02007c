"""The language and its library on the kernel runtimes. test_kernel.py runs the cases that are data."""
import model
from cases import agrees, seeds
from harness import MINE, succeeded
from machines import is_call

IDS = 'printdln(" ", uid(), euid(), gid(), egid(), ppid() > 1, stp_pid() != pid(), pn())'


@seeds(2, 8)
def test_the_model_in_the_kernel(seed, in_kernel):
    script, expected = model.program(seed, 'kernel.trace("sys_enter")', MINE, length=3)  # longer ones are too long for BPF
    agrees(in_kernel(script, "-c", "true"), expected)


def test_ids_in_the_kernel(in_kernel):
    script = f'probe kernel.trace("sys_enter") {{ if (pid() == target() && {is_call("exit_group")}) {IDS} }}'
    result = in_kernel(script, "-c", "setpriv --ruid=11 --euid=12 --rgid=13 --egid=14 --clear-groups true")
    assert succeeded(result) == '11 12 13 14 1 1 kernel.trace("sys_enter")\n'


def test_keys_of_each_length_are_found_where_the_controller_put_them(in_kernel):
    """BPF takes a long key in turns of several words. The twin of each key differs only in its last byte."""
    script = f"""global places, found
        probe begin {{ for (n = 1; n < 300; n++) {{ places[text . "a"] = n; text .= "x" }} }}
        probe kernel.trace("sys_enter") {{
            if (pid() == target() && {is_call("exit_group")})
                for (n = 1; n < 300; n++) {{ found += places[text . "a"] == n && !([text . "b"] in places); text .= "x" }}
        }}
        probe end {{ println(found) }}"""
    assert succeeded(in_kernel(script, "-c", "true")) == "299\n"
