"""Each case of the C programs here. `build/unit/PROGRAM CASE` runs one by hand."""
import pytest

from harness import BUILD, MACHINE, SUITE, output, run


def cases():
    """A program that has not been built gets one case, which fails. Those in x86_64/ are built only there."""
    for source in sorted((SUITE / "unit").rglob("test_*.c")):
        if source.parent.name == "x86_64" != MACHINE:
            continue
        program = BUILD / "unit" / source.stem
        for name in output(program=program).split() if program.exists() else ["not built"]:
            yield pytest.param(program, name, id=f"{source.stem.removeprefix('test_')}-{name}")


@pytest.mark.parametrize("program, name", cases())
def test_unit(program, name):
    assert program.exists(), "`make check` builds it"
    result = run(name, program=program)
    assert result.returncode == 0, result.stdout[-500:] + result.stderr
