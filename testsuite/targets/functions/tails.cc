// Functions that end in tail calls. Each via_* takes a number and gives three times that. The program prints
// "NAME COUNT SUM" for the calls of each that have returned, as their callers have counted them.
#include <dlfcn.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "../optimiser.h"

using function = long (*)(long);

static std::map<std::string, std::pair<long, long>> returned;
static jmp_buf escape;
static volatile long sink;
static function volatile chosen;

static void note(const char *name, long result, long count = 1)
{
    returned[name].first += count;
    returned[name].second += result;
}

#define CALL(name, number) note(#name, name(number))

extern "C" {
APART static long identity(long value)
{
    sink = value;
    return value;
}

APART static long negated(long value)
{
    sink = value;
    return -value;
}

APART static long middle(long value)
{
    return identity(value + 1);
}

APART static long onward(long value)
{
    return chosen(value);
}

APART static long thrower(long value)
{
    if (value % 2)
        throw value;
    return value;
}

APART static long jumper(long value)
{
    if (value % 2)
        longjmp(escape, 1);
    return value;
}

APART long via_direct(long number)
{
    return identity(3 * number);
}

APART long via_chain(long number)
{
    return middle(3 * number - 1);
}

APART long via_probed(long number)
{
    return via_direct(number);
}

APART long via_library(long number)
{
    static char text[32];
    snprintf(text, sizeof text, "%ld", 3 * number);
    return strtol(text, nullptr, 10);
}

APART long via_resolved(long number)
{
    static char text[256];
    memset(text, 'x', sizeof text);
    text[3 * number] = 0;
    return (long)strlen(text);
}

APART long via_pointer(long number)
{
    return chosen(-3 * number);
}

APART long via_later_pointer(long number)
{
    return onward(-3 * number);
}

APART long via_sometimes(long number)
{
    return number % 3 ? identity(3 * number) : 3 * number;
}

APART long via_exception(long number)
{
    return number % 3 ? thrower(3 * number) : 3 * number;
}

APART long via_longjmp(long number)
{
    return jumper(3 * number);
}

static long turns;
long via_cycle(long number);

APART static long back(long number)
{
    return via_cycle(number);
}

APART long via_cycle(long number)
{
    return turns-- > 0 ? back(number) : 3 * number;
}

APART static int nap(int microseconds)
{
    return usleep((useconds_t)microseconds);
}

APART int slow(int milliseconds)
{
    return nap(1000 * milliseconds);
}

struct pair {
    long whole;
    double part;
};

APART static pair make_pair(long number)
{
    return {number, 0.5};
}

APART pair paired(long number)
{
    return make_pair(3 * number);
}
}

static void plain()
{
    for (long i = 0; i < 10; i++) {
        CALL(via_direct, i);
        CALL(via_chain, i);
        CALL(via_probed, i);
        note("via_direct", 3 * i);
        CALL(via_library, i);
        CALL(via_resolved, i);
        CALL(via_sometimes, i);
        // Its other callers are none of the probes' business.
        identity(i);
    }
    const function targets[] = {negated, reinterpret_cast<function>(dlsym(RTLD_DEFAULT, "labs")), labs};
    for (function target : targets) {
        chosen = target;
        for (long i = 0; i < 10; i++) {
            CALL(via_pointer, i);
            CALL(via_later_pointer, i);
        }
    }
    turns = 500;
    note("via_cycle", 501 * via_cycle(7), 501);
}

// With the count in memory, every call has the same registers.
static void unwind()
{
    static volatile long i;
    for (i = 0; i < 30; i = i + 1) {
        try {
            sink = via_exception(i);
            note("via_exception", sink);
        } catch (long) {
            continue;
        }
    }
    for (long number = 0; number < 30; number++) {
        try {
            CALL(via_exception, number);
        } catch (long) {
            continue;
        }
    }
    for (i = 0; i < 30; i = i + 1)
        if (!setjmp(escape))
            CALL(via_longjmp, i);
}

// The first call of one thread has the callee patched while another runs it.
static void threads()
{
    std::atomic<bool> is_over{false};
    std::atomic<long> sum{0};
    chosen = negated;
    std::thread other([&] {
        while (!is_over)
            negated(1);
    });
    std::vector<std::thread> callers;
    callers.reserve(2);
    for (int i = 0; i < 2; i++)
        callers.emplace_back([&] {
            for (long number = 0; number < 1000; number++)
                sum += via_pointer(number);
        });
    for (auto &caller : callers)
        caller.join();
    is_over = true;
    other.join();
    note("via_pointer", sum, 2000);
}

// Coroutines that take turns on one stack, as gevent's do. A register tells them apart.
enum {
    COROUTINES = 50,
    STACK_BYTES = 1 << 16
};
static char shared_stack[STACK_BYTES], saved_stacks[COROUTINES][STACK_BYTES];
static ucontext_t scheduler, contexts[COROUTINES];

APART static long yield(long value)
{
    swapcontext(&contexts[value / 3], &scheduler);
    return value;
}

extern "C" APART long via_yield(long number)
{
    return yield(3 * number);
}

extern "C" APART long via_nothing(long number)
{
    long result = yield(3 * number);
    sink = result;
    return result;
}

static void coroutine(int number)
{
    long result = number % 2 ? via_yield(number) : via_nothing(number);
    note(number % 2 ? "via_yield" : "via_nothing", result);
    sink = number;
}

static void coroutines()
{
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < COROUTINES; i++) {
            if (!round) {
                getcontext(&contexts[i]);
                contexts[i].uc_stack = {shared_stack, 0, sizeof shared_stack};
                contexts[i].uc_link = &scheduler;
                makecontext(&contexts[i], reinterpret_cast<void (*)()>(coroutine), 1, i);
            } else {
                memcpy(shared_stack, saved_stacks[i], sizeof shared_stack);
            }
            swapcontext(&scheduler, &contexts[i]);
            memcpy(saved_stacks[i], shared_stack, sizeof shared_stack);
        }
    }
}

// Neither the caller nor the callee is in any file.
static void generated()
{
    extern __attribute__((visibility("hidden"))) const char generated_start[] __asm__("generated_start"),
        generated_callee[] __asm__("generated_callee"), generated_end[] __asm__("generated_end");
    char *code =
        (char *)mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, generated_start, (size_t)(generated_end - generated_start));
    __builtin___clear_cache(code, code + (generated_end - generated_start));
    chosen = reinterpret_cast<function>(code + (generated_callee - generated_start));
    for (long i = 0; i < 10; i++)
        note("via_pointer", reinterpret_cast<long (*)(long, function)>(code)(i, via_pointer));
}

__asm__(".pushsection .rodata\n"
#ifdef __aarch64__
        ".balign 4\n"
        "generated_start: stp x29, x30, [sp, -16]!; blr x1; ldp x29, x30, [sp], 16; ret\n"
        "generated_callee: neg x0, x0; ret\n"
#else
        "generated_start: push %rax; call *%rsi; pop %rcx; ret\n"
        "generated_callee: mov %rdi, %rax; neg %rax; ret\n"
#endif
        "generated_end:\n"
        ".popsection");

static void others()
{
    for (int i = 0; i < 3; i++)
        sink = slow(50);
    sink = paired(5).whole;
}

static void serve()
{
    puts("ready");
    fflush(stdout);
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        returned.clear();
        plain();
        printf("%ld\n", returned["via_pointer"].second);
    }
    returned.clear();
    puts("unharmed");
}

int main(int count, char **arguments)
{
    const std::map<std::string, void (*)()> modes = {
        {"plain", plain},         {"unwind", unwind}, {"threads", threads}, {"coroutines", coroutines},
        {"generated", generated}, {"others", others}, {"serve", serve}};
    for (int i = 1; i < count; i++)
        modes.at(arguments[i])();
    for (const auto &[name, calls] : returned)
        printf("%s %ld %ld\n", name.c_str(), calls.first, calls.second);
}
