/* Moving instructions into trampolines. The program patches its own copy of samples.S.
 *
 * Some cases compare a trampoline with the bytes that the assembler makes. The others run a function with a
 * site at each instruction in turn, and then at all. Its answers and hits must be those that the processor
 * gave when it stepped through the original. */
#include <asm/prctl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/inprocess/agent.h"
#include "arch/patch/trampoline.h"
#include "runtime/inprocess/relays.h"
#include "testsuite/unit/unit.h"

enum {
    INPUTS = 8,
    LONGEST_SAMPLE = 128,
    PAGE = 4096,
    JUMP_OPCODE = 0xe9,
};

/* What the patcher has to resort to. */
enum means {
    USES_AIMED_BRANCH = 1 << 0,
    USES_ISLAND = 1 << 1,
    USES_DISPATCH = 1 << 2,
    USES_RELAY = 1 << 3,
};

struct sample {
    const uint8_t *start, *end;
    unsigned means;   /* for one site or another */
    unsigned refused; /* how many of its instructions cannot be a site */
    const uint8_t *moved, *moved_end;
};

typedef int64_t sample_function(int64_t number);

int64_t call_stepping(int64_t number, const uint8_t *function);
extern const uint8_t count_hit[];
volatile uint64_t hit_count;

static struct arena arena;
static struct elf_file *file;
static uint64_t bias;
static const struct sample *stepped;
static volatile uint64_t visits[LONGEST_SAMPLE];
static int64_t answers[INPUTS];

static void open_own_file(void)
{
    struct problem problem;
    file = elf_file_open("/proc/self/exe", &problem);
    CHECK(file);
    bias = (uint64_t)count_hit - elf_file_symbol(file, "count_hit");
}

static struct patch_plan plan_for(const address_list *sites)
{
    return (struct patch_plan){.file = file, .moves = room_make(&arena, file, sites, true)};
}

static bool build(const struct patch_plan *plan, uint64_t address, struct trampolines *trampolines)
{
    static const uint32_t alive = AGENT_ALIVE_MASK;
    struct bundle_image agent = {0};
    vector_push(&arena, &agent.symbols, (struct bundle_symbol){.name = "count_hit"});
    struct placement placement = {.agent = &agent,
                                  .agent_address = (uint64_t)count_hit,
                                  .needs = NEEDS_NO_SITE,
                                  .alive = (uint64_t)&alive,
                                  .bias = bias,
                                  .address = address,
                                  .free = relays_find_room(&arena, getpid())};
    return trampolines_build(&arena, plan, &placement, trampolines);
}

/* ---- Bytes in, bytes out ---- */

/* It has no site, so its trampoline holds only the instructions that move. */
static struct patch_plan plan_for_start(const uint8_t *function)
{
    address_list sites = {0};
    open_own_file();
    vector_push(&arena, &sites, (uint64_t)function - bias);
    return plan_for(&sites);
}

static void compare_with_assembler(const void *data)
{
    const struct sample *sample = data;
    struct patch_plan plan = plan_for_start(sample->start);
    struct trampolines trampolines;
    CHECK(build(&plan, (uint64_t)sample->moved, &trampolines));
    CHECK(trampolines.code.size >= (size_t)(sample->moved_end - sample->moved));
    for (ptrdiff_t i = 0; i < sample->moved_end - sample->moved; i++)
        CHECK_EQUAL((uint8_t)trampolines.code.bytes[i], sample->moved[i]);

    int32_t distance;
    CHECK_EQUAL(trampolines.patches.count, 1);
    const struct patch *jump = trampolines.patches.items;
    memcpy(&distance, jump->after + 1, sizeof distance);
    CHECK_EQUAL(jump->address, sample->start);
    CHECK_EQUAL(jump->after[0], JUMP_OPCODE);
    CHECK_EQUAL((int64_t)jump->address + jump->size + distance, sample->moved);
}

#define ASSEMBLED(name)                                                                            \
    extern const uint8_t name[], name##_moved[], name##_moved_end[];                               \
    UNIT_CASE(bytes_of_##name, compare_with_assembler, struct sample, name, .moved = name##_moved, \
              .moved_end = name##_moved_end)

ASSEMBLED(plain)
ASSEMBLED(relative_load)
ASSEMBLED(relative_store)
ASSEMBLED(short_branch)
ASSEMBLED(short_jump)

/* The lengths of its instructions are 1, 3 and 3. */
UNIT_TEST(a_thread_inside_a_jump_has_a_way_in_and_out)
{
    struct patch_plan plan = plan_for_start(plain);
    struct trampolines trampolines;
    /* The patcher would take a constant address inside the function for a way into it. */
    volatile uint64_t start = (uint64_t)plain;
    CHECK(build(&plan, (uint64_t)plain_moved, &trampolines));
    CHECK_EQUAL(counterpart_of(&trampolines.inward, start + 1), plain_moved + 1);
    CHECK_EQUAL(counterpart_of(&trampolines.inward, start + 4), plain_moved + 4);
    CHECK_EQUAL(counterpart_of(&trampolines.inward, start + 7), 0);
    CHECK_EQUAL(counterpart_of(&trampolines.outward, (uint64_t)plain_moved + 4), start + 4);
    CHECK_EQUAL(counterpart_of(&trampolines.outward, (uint64_t)plain_moved + 7), start + 7);
}

UNIT_TEST(a_place_out_of_reach_is_refused)
{
    struct patch_plan plan = plan_for_start(relative_load);
    struct trampolines trampolines;
    CHECK(build(&plan, (uint64_t)relative_load - TRAMPOLINE_REACH, &trampolines));
    CHECK(!build(&plan, (uint64_t)relative_load - (UINT64_C(3) << 30), &trampolines));
}

/* ---- Running what has moved ---- */

static void note_step(int signal, siginfo_t *information, void *context)
{
    (void)signal, (void)information;
    const uint8_t *next = (const uint8_t *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    if (next >= stepped->start && next < stepped->end)
        visits[next - stepped->start]++;
}

static void step_through(const struct sample *sample)
{
    CHECK(sample->end - sample->start <= LONGEST_SAMPLE);
    stepped = sample;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = note_step, .sa_flags = SA_SIGINFO}, NULL);
    for (int number = 0; number < INPUTS; number++)
        answers[number] = call_stepping(number, sample->start);
    CHECK(visits[0] >= INPUTS);
}

/* A hit finds its thread's block through %gs, and the handler's stack below that. */
static void give_thread_a_block(void)
{
    static struct {
        char stack[PAGE];
        _Alignas(64) struct agent_thread thread;
    } block;
    block.thread.self = (uint64_t)&block.thread;
    block.thread.active = AGENT_IDLE;
    CHECK_EQUAL(syscall(SYS_arch_prctl, ARCH_SET_GS, &block.thread), 0);
}

static void write_code(uint64_t address, const void *bytes, size_t size)
{
    CHECK_EQUAL(mprotect((void *)(address - address % PAGE), address % PAGE + size,
                         PROT_READ | PROT_WRITE | PROT_EXEC),
                0);
    memcpy((void *)address, bytes, size);
}

static unsigned means_of(const move_list *moves)
{
    unsigned means = 0;
    vector_each(move, moves)
        means |= (move->role == MOVE_AIMED ? USES_AIMED_BRANCH : 0) | (move->island ? USES_ISLAND : 0) |
                 (move->flags & MOVE_DISPATCHES ? USES_DISPATCH : 0);
    return means;
}

/* Patches, runs and restores the sample. Returns how many of the sites were refused. */
static unsigned run_patched(const struct sample *sample, const address_list *sites, unsigned *means)
{
    static _Alignas(PAGE) uint8_t place[4 * PAGE];
    struct patch_plan plan = plan_for(sites);
    text_list handlers = {0};
    uint64_t expected_hits = 0;
    vector_push(&arena, &handlers, "count_hit");
    vector_each(address, sites) {
        if (!room_find(&plan.moves, *address))
            continue;
        vector_push(&arena, &plan.sites, (struct planned_site){.address = *address, .handlers = handlers});
        expected_hits += visits[*address + bias - (uint64_t)sample->start];
    }
    *means |= means_of(&plan.moves);

    struct trampolines trampolines;
    CHECK(build(&plan, (uint64_t)place, &trampolines) && trampolines.code.size <= sizeof place);
    if (trampolines.code.size)
        write_code((uint64_t)place, trampolines.code.bytes, trampolines.code.size);
    CHECK_EQUAL(trampolines.traps.count, 0);
    vector_each(page, &trampolines.relay_pages) {
        CHECK_EQUAL(mmap((void *)page->address, PAGE, PROT_READ,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
                    page->address);
        write_code(page->address, page->bytes, PAGE);
        *means |= USES_RELAY;
    }
    vector_each(patch, &trampolines.patches) {
        CHECK(memcmp((const void *)patch->address, patch->before, patch->size) == 0);
        write_code(patch->address, patch->after, patch->size);
    }
    hit_count = 0;
    for (int number = 0; number < INPUTS; number++)
        CHECK_EQUAL(((sample_function *)(uintptr_t)sample->start)(number), answers[number]);
    CHECK_EQUAL(hit_count, expected_hits);
    vector_each(patch, &trampolines.patches)
        write_code(patch->address, patch->before, patch->size);
    vector_each(page, &trampolines.relay_pages)
        munmap((void *)page->address, PAGE);
    return (unsigned)(sites->count - plan.sites.count);
}

static void run_with_each_site(const void *data)
{
    const struct sample *sample = data;
    address_list all = {0};
    unsigned means = 0;
    unsigned refused = 0;
    open_own_file();
    step_through(sample);
    give_thread_a_block();
    setvbuf(stdout, NULL, _IONBF, 0);
    for (ptrdiff_t offset = 0; offset < sample->end - sample->start; offset++) {
        if (!visits[offset])
            continue;
        printf("a site at +%td\n", offset);
        vector_push(&arena, &all, (uint64_t)(sample->start + offset) - bias);
        refused += run_patched(sample, &(address_list){&vector_last(&all), 1, 1}, &means);
    }
    CHECK_EQUAL(refused, sample->refused);
    puts("a site at each");
    CHECK_EQUAL(run_patched(sample, &all, &means), sample->refused);
    CHECK_EQUAL(means & sample->means, sample->means);
}

#define EXECUTED(name, ...)                    \
    extern const uint8_t name[], name##_end[]; \
    UNIT_CASE(running_##name, run_with_each_site, struct sample, name, .end = name##_end, __VA_ARGS__)

EXECUTED(relative_operands, .refused = 0)
EXECUTED(live_flags, .refused = 0)
EXECUTED(red_zone, .refused = 0)
EXECUTED(short_loop, .refused = 0)
EXECUTED(long_branch_into_a_window, .means = USES_AIMED_BRANCH)
EXECUTED(calls, .refused = 0)
EXECUTED(tail_call, .refused = 0)
EXECUTED(crowded_calls, .means = USES_ISLAND)
EXECUTED(jump_table, .means = USES_DISPATCH)
EXECUTED(pinned, .means = USES_RELAY)
