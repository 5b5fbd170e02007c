/* C unit tests. Each program lists its cases when run with no argument, and runs one when given its name.
 * So every case has a process of its own, and test_unit.py makes it a test of pytest's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef void unit_function(const void *data);

void unit_add(const char *name, unit_function *run, const void *data);
_Noreturn void unit_fail(const char *file, int line, const char *condition);
void unit_check_equal(const char *file, int line, const char *text, int64_t actual, int64_t expected);
/* The same numbers in every run. */
uint64_t unit_random(uint64_t below);

#define CHECK(condition) ((condition) ? (void)0 : unit_fail(__FILE__, __LINE__, #condition))
#define CHECK_EQUAL(actual, expected) \
    unit_check_equal(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))

/* A case that calls `run` with a pointer to a `type`, which the remaining arguments initialise. */
#define UNIT_CASE(name, run, type, ...)                       \
    __attribute__((constructor)) static void add_##name(void) \
    {                                                         \
        static const type data = {__VA_ARGS__};               \
        unit_add(#name, run, &data);                          \
    }

/* A case whose body follows. */
#define UNIT_TEST(name)                        \
    static void name(void);                    \
    static void run_##name(const void *unused) \
    {                                          \
        (void)unused;                          \
        name();                                \
    }                                          \
    UNIT_CASE(name, run_##name, char, 0)       \
    static void name(void)
