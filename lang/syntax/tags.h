/* The tags of diagnostics. Users and tests match on a tag's spelling, so that never changes.
 *
 * `make format` writes docs/diagnostics.md from this table. Its comments become the headings. */
#pragma once

/* clang-format off */
#define DIAGNOSTIC_TAGS(TAG) \
    /* Reading the text */ \
    TAG(BAD_TOKEN, "bad-token", \
        "A character that starts no token, or a string or comment that does not end") \
    TAG(BAD_NUMBER, "bad-number", "A number that is malformed, or does not fit in 64 bits") \
    TAG(MISSING_ARGUMENT, "missing-argument", "The script uses `$N` or `@N`, and was given fewer arguments") \
    TAG(UNUSED_ARGUMENTS, "unused-arguments", "Warning: the script was given arguments, and reads none") \
    TAG(MACRO, "macro", "A macro is malformed, is given the wrong arguments, or expands without end") \
    TAG(CONDITIONAL, "conditional", "A `%( ... %)` is malformed, or tests something unknown") \
    TAG(SYNTAX, "syntax", "The text does not follow the grammar") \
    TAG(EMBEDDED_C, "embedded-c", "The script's embedded C does not compile") \
    TAG(TOO_DEEP, "too-deep", "Expressions, statements or calls are nested beyond the limit") \
    TAG(TOO_LARGE, "too-large", "A probe point or an alias expands beyond the limit") \
    /* Probes */ \
    TAG(NO_PROBES, "no-probes", "The script has no probe") \
    TAG(UNKNOWN_POINT, "unknown-point", "No probe point or alias has this form") \
    TAG(NO_MATCH, "no-match", "The form is known, but what it names is missing or cannot be probed") \
    TAG(UNKNOWN_CONTEXT, "unknown-context", \
        "A `$variable`, member or type cannot be read here; a warning with `--skip-badvars`") \
    TAG(ENTRY, "entry", "`@entry` stands where there is no entry to read") \
    TAG(UNDECODED, "undecoded", \
        "Warning: a function's returns are not probed, as its code cannot all be decoded") \
    TAG(NOT_RECORDED, "not-recorded", "A replay needs something that its trace does not have") \
    /* Names */ \
    TAG(DUPLICATE, "duplicate", "A global, a parameter or a macro is declared twice") \
    TAG(UNKNOWN_VARIABLE, "unknown-variable", \
        "Nothing sets a variable, and it has no type or looks like a misspelling") \
    TAG(NEVER_ASSIGNED, "never-assigned", "Warning: nothing sets a variable, so it is 0 or empty") \
    TAG(UNKNOWN_FUNCTION, "unknown-function", "Neither the script nor a tapset has this function") \
    TAG(UNKNOWN_OPERATOR, "unknown-operator", \
        "No operator or macro has this `@name`, or a loop cannot sort by it") \
    TAG(ARGUMENT_COUNT, "argument-count", \
        "A function or an operator is given too many or too few arguments") \
    /* Types and statements */ \
    TAG(TYPE_MISMATCH, "type-mismatch", "A value has one type where another is needed") \
    TAG(NO_VALUE, "no-value", "Something that returns nothing is used as a value") \
    TAG(NOT_ASSIGNABLE, "not-assignable", "The target of an assignment, `++` or `delete` cannot be changed") \
    TAG(RETURN_OUTSIDE, "return-outside", "`return` stands outside a function") \
    TAG(OUTSIDE_LOOP, "outside-loop", "`break` or `continue` stands outside a loop") \
    TAG(FORMAT, "format", "A format or a separator is not a literal string, or has an unknown directive") \
    TAG(FORMAT_COUNT, "format-count", "A format takes more or fewer values than are given") \
    TAG(REGEX, "regex", "A regular expression is not a literal, is malformed, or is too large") \
    /* Arrays and aggregates */ \
    TAG(ARRAY_SIZE, "array-size", "An array's declared size is out of range") \
    TAG(ARITY, "arity", "A variable is used with differing numbers of keys, or with too many") \
    TAG(NOT_AN_ARRAY, "not-an-array", "Something that is no array or histogram is indexed or walked") \
    TAG(LOCAL_ARRAY, "local-array", "An array is not declared `global`") \
    TAG(LOCAL_AGGREGATE, "local-aggregate", "An aggregate is not declared `global`") \
    TAG(SLICE, "slice", "`*` stands for a key outside `foreach`, `delete` and `in`") \
    TAG(MODIFY_IN_LOOP, "modify-in-loop", "An array is changed inside a `foreach` that walks it") \
    TAG(HISTOGRAM, "histogram", "A histogram has bad bounds, or an aggregate has two kinds") \
    /* Runtimes */ \
    TAG(GURU, "guru", "The script would affect the system or the target, which needs `-g`") \
    TAG(UNSUPPORTED, "unsupported", "The runtime cannot do this, though another may") \
    TAG(RUNTIME, "runtime", "The runtime cannot be used on this machine, or for this target") \
    TAG(CODEGEN, "codegen", "The machine code or the kernel module could not be built")
/* clang-format on */

enum diagnostic_tag {
#define TAG(name, spelling, meaning) TAG_##name,
    DIAGNOSTIC_TAGS(TAG)
#undef TAG
};
