"""C++ references and lambdas. What a script reads must be what the program itself prints."""
import pytest

from harness import COMPILERS, trace


@pytest.mark.parametrize("compiler", COMPILERS)
def test_members_and_elements_through_references(build_target, compiler):
    script = r"""probe process.function("show").call {
        printf("%d %d %d %d %c %s %d %d\n", $number[0], $point->y, $pointer->y, $row[2], $text[1], user_string(&$text[0]),
               $holder->pointer->x, $holder->row[1]) }"""
    assert trace(script, build_target("references", "-g", "-O0", compiler=compiler)) == "4 2 8 6 e text 7 5\n" * 2


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_lambda_is_found_by_its_source_file(build_target, compiler):
    script = 'probe process.function("*operator()*@references.cc") { println($index) }'
    assert trace(script, build_target("references", "-g", "-O0", compiler=compiler)) == "4 2 8 6 e text 7 5\n1\n"
