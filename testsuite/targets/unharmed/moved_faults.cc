/* Faults in the first bytes of functions, and what programs do about them. The argument names one way.
 * Each calls a faulty_* function 20 times, and prints what its handler saw. */
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <execinfo.h>
#include <string>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION(name, code)                                                                  \
    extern "C" __attribute__((visibility("hidden"))) long name(volatile void *pointer);       \
    __asm__(".text; .p2align 4; .type " #name ", @function\n" #name ": .cfi_startproc\n" code \
            "\n.cfi_endproc; .size " #name ", . - " #name)

#ifdef __x86_64__
/* The instructions that fault have two bytes, and the ones after them lie inside the jump too. */
FUNCTION(faulty_first, "mov (%rdi), %eax; inc %eax; add $1000, %eax; ret");
FUNCTION(faulty_second, "cltd; mov (%rdi), %eax; inc %eax; add $1000, %eax; ret");
FUNCTION(faulty_division, "cltd; idiv %edi; inc %eax; add $1000, %eax; ret");
FUNCTION(faulty_illegal, "ud2; inc %eax; add $1000, %eax; ret");
FUNCTION(faulty_call,
         "push %rax; .cfi_adjust_cfa_offset 8; call *(%rdi); pop %rcx; .cfi_adjust_cfa_offset -8; ret");
FUNCTION(faulty_deep, "call faulty_deep; ret");

#define FAULT_LENGTH 2
#define REGISTERS gregs
#define RESULT REG_RAX
#define PC REG_RIP
#else
/* The second has a landing pad, whose work the trampoline takes back and does again. No division faults. */
FUNCTION(faulty_first, "ldr w0, [x0]; add w0, w0, 1001; ret");
FUNCTION(faulty_second, "hint 34; ldr w0, [x0]; add w0, w0, 1001; ret");
FUNCTION(faulty_division, "ldr w0, [x0]; add w0, w0, 1001; ret");
FUNCTION(faulty_illegal, "udf 0; add w0, w0, 1001; ret");
FUNCTION(faulty_call, "ldr x1, [x0]; br x1");
FUNCTION(faulty_deep,
         "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -8; bl faulty_deep; ret");

#define FAULT_LENGTH 4
#define REGISTERS regs
#define RESULT 0
#define PC 32
#define greg_t unsigned long long
#endif

enum {
    ROUNDS = 20,
    PAGE = 4096,
};

static char *page;
static char *function;
static sigjmp_buf escape;
static void (*reaction)(greg_t *registers);

static long forty(void)
{
    return 40;
}

static void handle(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = static_cast<ucontext_t *>(context)->uc_mcontext.REGISTERS;
    char *pc = reinterpret_cast<char *>(registers[PC]);
    void *frames[32];
    int count = backtrace(frames, 32);
    bool has_pc = false;
    for (int i = 0; i < count; i++)
        has_pc |= frames[i] == pc;
    printf("signal %d at +%td, address is pc %d, %d frames, with pc %d\n", signal, pc - function,
           info->si_addr == pc, count, has_pc);
    reaction(registers);
}

static void allow(greg_t *)
{
    mprotect(page, PAGE, PROT_READ);
}

static void skip(greg_t *registers)
{
    registers[RESULT] = 5;
    registers[PC] += FAULT_LENGTH;
}

/* It goes on only at the next line of input. */
static void wait_and_allow(greg_t *registers)
{
    char line[16];
    if (!fgets(line, sizeof line, stdin))
        exit(1);
    allow(registers);
}

static void repeat(long (*faulty)(volatile void *), void (*react)(greg_t *), void *argument,
                   int rounds = ROUNDS)
{
    function = reinterpret_cast<char *>(faulty);
    reaction = react;
    for (volatile int i = 0; i < rounds; i = i + 1) {
        mprotect(page, PAGE, PROT_NONE);
        try {
            if (!sigsetjmp(escape, 1))
                printf("result %ld\n", faulty(argument));
        } catch (int number) {
            printf("caught %d\n", number);
        }
    }
}

struct Guard {
    ~Guard()
    {
        puts("unwound");
    }
};

/* With -fnon-call-exceptions, its exception table has an entry for the load. */
extern "C" __attribute__((noipa)) long faulty_compiled(volatile void *pointer)
{
    Guard guard;
    return *static_cast<volatile int *>(pointer);
}

int main(int, char **arguments)
{
    static char other_stack[1 << 17];
    stack_t stack = {other_stack, 0, sizeof other_stack};
    struct sigaction action = {};
    std::string way = arguments[1];
    setvbuf(stdout, nullptr, _IOLBF, 0);
    page =
        static_cast<char *>(mmap(nullptr, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    *reinterpret_cast<long (**)(void)>(page) = forty;
    action.sa_sigaction = handle;
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
    if (way == "overflow")
        sigaltstack(&stack, nullptr);
    for (int signal : {SIGSEGV, SIGFPE, SIGILL})
        if (way != "die")
            sigaction(signal, &action, nullptr);

    if (way == "retry") {
        repeat(faulty_first, allow, page + 8);
        repeat(faulty_second, allow, page + 8);
        repeat(faulty_call, allow, page);
    } else if (way == "skip") {
        repeat(faulty_first, skip, nullptr);
        repeat(faulty_second, skip, nullptr);
        repeat(faulty_division, skip, nullptr);
        repeat(faulty_illegal, skip, nullptr);
    } else if (way == "throw") {
        for (auto faulty : {faulty_second, faulty_division, faulty_call, faulty_compiled})
            repeat(faulty, [](greg_t *) { throw 3; }, nullptr);
    } else if (way == "jump") {
        repeat(faulty_second, [](greg_t *) { siglongjmp(escape, 1); }, nullptr);
    } else if (way == "overflow") {
        repeat(faulty_deep, [](greg_t *) { siglongjmp(escape, 1); }, nullptr, 1);
    } else if (way == "die") {
        faulty_second(nullptr);
    } else {
        puts("ready");
        for (char line[16]; fgets(line, sizeof line, stdin);)
            repeat(faulty_second, wait_and_allow, page + 8, 1);
        puts("unharmed");
    }
    return 0;
}
