// Ways into and out of a function. Each mode prints its result, which tracing must not change.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <ucontext.h>
#include <vector>

#include "../optimiser.h"

static volatile long sink;
static std::jmp_buf rescue;
static ucontext_t home, fibers[2];

namespace shapes
{
struct Base {
    int id = 3;
};

class Box : public Base
{
  public:
    long width = 4;
    NOINLINE long area(long height) const;
    NOINLINE long area(long height, long depth) const;
};

long Box::area(long height) const
{
    KEEP(this);
    return width * height;
}

long Box::area(long height, long depth) const
{
    KEEP(this);
    return width * height * depth;
}

template <typename T> NOINLINE T twice(T value)
{
    KEEP(value);
    return value + value;
}

struct Owner {
    long held;
    ~Owner()
    {
        sink = held;
    }
};

NOINLINE long take(Owner owner, long after)
{
    KEEP(&owner);
    KEEP(&after);
    return owner.held + after;
}
} // namespace shapes

extern "C" {

// Each of these that returns gives its argument times 3.

NOINLINE long recurse(long depth)
{
    sink = depth ? recurse(depth - 1) : 0;
    return depth * 3;
}

NOINLINE long thrower(long depth)
{
    if (!depth)
        throw 1;
    try {
        sink = thrower(depth - 1);
    } catch (int) {
        if (depth % 4)
            throw;
    }
    return depth * 3;
}

NOINLINE long jumper(long depth)
{
    if (!depth)
        std::longjmp(rescue, 1);
    if (depth != 5 || !setjmp(rescue))
        sink = jumper(depth - 1);
    return depth * 3;
}

NOINLINE long yielder(long number)
{
    swapcontext(&fibers[number % 2], &home);
    return number * 3;
}

// Written out, so that every compiler gives these very jumps. They count in the second argument, and the
// third is a function.
long tail(long), tail_if(long, long), tail_through(long, long, long (*)(long)), looper(long, long);
__asm__(R"(
.macro function name
    .p2align 4
    .type \name, @function
\name:
    .cfi_startproc
.endm
.macro finish name
    .cfi_endproc
    .size \name, . - \name
.endm
    .text
)"
#ifdef __x86_64__
        R"(
function tail
    jmp recurse
finish tail
function tail_if
    cmp $2, %rsi
    jl recurse
    lea (%rdi,%rdi,2), %rax
    ret
finish tail_if
function tail_through
    lea 1f(%rip), %rax
    test %rsi, %rsi
    cmovnz %rdx, %rax
    jmp *%rax
1:  lea (%rdi,%rdi,2), %rax
    ret
finish tail_through
function looper
    dec %rsi
    jg looper
    lea (%rdi,%rdi,2), %rax
    ret
finish looper
)"
#else
        R"(
function tail
    b recurse
finish tail
function tail_if
    cmp x1, 2
    b.lt recurse
    add x0, x0, x0, lsl 1
    ret
finish tail_if
function tail_through
    adr x3, 1f
    cmp x1, 0
    csel x3, x2, x3, ne
    br x3
1:  add x0, x0, x0, lsl 1
    ret
finish tail_through
function looper
    subs x1, x1, 1
    b.gt looper
    add x0, x0, x0, lsl 1
    ret
finish looper
)"
#endif
);

NOINLINE long await(long number)
{
    std::puts("waiting");
    std::fflush(stdout);
    sink = std::getchar();
    return number * 3;
}

static inline __attribute__((always_inline)) long inlined(long value)
{
    KEEP(value);
    sink = value;
    return value + 1;
}

static NOINLINE long cloned(const shapes::Box *box, long constant, long value)
{
    KEEP(value);
    return box->width * constant + value;
}
}

static void run_fiber(int first)
{
    for (long number = first;; number += 2)
        sink = yielder(number);
}

// The fibers are resumed by a new thread each time.
static void switch_fibers()
{
    static char stacks[2][1 << 16];
    for (int i = 0; i < 2; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
        makecontext(&fibers[i], reinterpret_cast<void (*)()>(run_fiber), 1, i);
    }
    for (int turn = 0; turn < 12; turn++)
        std::thread([turn] { swapcontext(&home, &fibers[turn % 2]); }).join();
}

static long run_threads()
{
    std::vector<std::thread> threads;
    for (int i = 0; i < 8; i++)
        threads.emplace_back([] {
            for (int round = 0; round < 1000; round++)
                recurse(9);
        });
    for (auto &thread : threads)
        thread.join();
    return 0;
}

int main(int, char **arguments)
{
    std::string mode = arguments[1];
    long total = 0;
    shapes::Box box;
    KEEP(&box);
    if (mode == "recurse")
        total = recurse(std::atol(arguments[2]));
    if (mode == "threads")
        total = run_threads();
    for (int i = 0; i < 3 && mode == "unwind"; i++)
        total += thrower(9) + jumper(9);
    for (long i = 0; i < 3 && mode == "wait"; i++)
        total += await(i);
    if (mode == "fibers")
        switch_fibers();
    for (long i = 0; i < 5 && mode == "tails"; i++)
        total += tail(i) + tail_if(i, i) + tail_through(i, i % 2, recurse) + looper(i, 4);
    // DWARF gives the copies in an unrolled loop one entry.
#pragma GCC unroll 1
    for (long i = 0; i < sink + 4 && i < 4 && mode == "copies"; i++) {
        long later = i + 10;
        __asm__ volatile("" : "+r"(later));
        total += inlined(i) + inlined(later) + cloned(&box, 7, i) + cloned(&box, 7, later);
    }
    if (mode == "names")
        total = box.area(5) + box.area(2, 3) + shapes::twice(21) + shapes::take({8}, 9);
    for (int i = 0; i < 3 && mode == "library"; i++) {
        volatile size_t size = 12345;
        void *block = std::malloc(size);
        KEEP(std::memcpy(block, std::calloc(1, size), size));
        total += std::getenv("NO_SUCH_SETTING") == nullptr;
    }
    std::printf("total %ld\n", total);
}
