"""A tapset file is found by what it declares, however that is laid out."""
import pytest

from harness import output

GAPS = [" ", "\t", "\n", "\r\n  ", "/* why */", " // why\n", " # why\n\t", "\f"]


@pytest.mark.parametrize("gap", GAPS, ids=repr)
def test_names_are_found_after_any_gap(tmp_path, gap):
    files = {
        "function.tp": f"function{gap}one() {{ return 1 }}",
        "global.tp": f"global{gap}two = 2",
        "later.tp": f"global other,{gap}three = 3",
        "macro.tpm": f"@define{gap}four %( 4 %)",
        "alias.tp": f"probe{gap}first.alias = begin {{ five = 5 }}",
        "second.tp": f"probe unused,{gap}second = begin {{ six = 6 }}",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    script = "probe first.alias { print(one(), two, three, @four, five) } probe second { println(six); exit() }"
    assert output("-I", tmp_path, "-e", script) == "123456\n"
