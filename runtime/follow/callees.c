/* Answering a hit that is about to make a tail call: are the exits of its target probed in this process?
 *
 * Plans foresee direct jumps, and those by name. For any other, the thread waits while the planner makes a
 * supplement, which is armed with the process held. The agent keeps the answers. */
#include <stdlib.h>

#include "runtime/follow/state.h"
#include "runtime/inprocess/planning/callee_sites.h"

/* Besides those of enum followed */
enum {
    FOLLOWED_SOON = -1
};

enum {
    MOST_SUPPLEMENTS_PER_SEED = 4
};

static void keep_answer(struct space *space, uint64_t address, enum followed answer)
{
    uint64_t row[ANSWER_WAYS] = {0};
    uint64_t place = PROCESS_FIELD(space, answers) + answer_row(address) * sizeof row;
    size_t way = 0;
    tracee_read(space->memory, place, row, sizeof row);
    while (way < ANSWER_WAYS && row[way] && row[way] >> ANSWER_SHIFT != address)
        way++;
    way = way < ANSWER_WAYS ? way : arc4random_uniform(ANSWER_WAYS);
    space_write(space, place + way * sizeof *row, &(uint64_t){address << ANSWER_SHIFT | answer}, sizeof *row);
}

void callees_announce(struct space *space, const struct loaded_module *module)
{
    vector_each(address, &module->plan->expected)
        keep_answer(space, module->bias + *address, FOLLOWED_CLOSELY);
}

void callees_forget(struct space *space)
{
    static const uint64_t NONE[ANSWER_ROWS][ANSWER_WAYS];
    if (space->agent && space->agents->bundle->needs & NEEDS_TAIL_CALLS)
        space_write(space, PROCESS_FIELD(space, answers), NONE, sizeof NONE);
}

static const struct loaded_module *module_at(const struct space *space, uint64_t address)
{
    vector_each(module, &space->modules)
        if ((*module)->plan && !(*module)->interpreter && address >= (*module)->low &&
            address < (*module)->high)
            return *module;
    return NULL;
}

static bool is_armed_copy(const struct loaded_module *module, const struct loaded_module *base)
{
    return module->use == base->use && module->bias == base->bias &&
           (module->trampolines.address || !module->plan->sites.count);
}

static bool is_followed(const struct space *space, const struct loaded_module *base, uint64_t address)
{
    vector_each(module, &space->modules)
        if (is_armed_copy(*module, base) && plan_has_callee((*module)->plan, address - base->bias))
            return true;
    return false;
}

static bool has_room_for(const struct space *space, const struct loaded_module *base,
                         const struct file_plan *supplement)
{
    vector_each(module, &space->modules)
        if (is_armed_copy(*module, base) && plans_collide(supplement, (*module)->plan))
            return false;
    return true;
}

/* The thread may be gone afterwards. */
static void arm(struct supervisor *supervisor, struct space *space, const struct loaded_module *base,
                const struct file_plan *supplement)
{
    struct loaded_module *module = arena_new(NULL, struct loaded_module);
    *module = (struct loaded_module){.references = 1,
                                     .plan = supplement,
                                     .use = base->use,
                                     .inode = base->inode,
                                     .bias = base->bias,
                                     .low = base->low,
                                     .high = base->high};
    module->use->modules++;
    supervisor->holds_parked = true;
    bool all_held = hold_space(supervisor, space);
    supervisor->holds_parked = false;
    const struct thread *held = all_held ? space_choose_held(space) : NULL;
    const struct loaded_module *current = module_at(space, module->low);
    if (held && current && current->use == module->use && !module_arm(held, module)) {
        vector_push(NULL, &space->modules, module);
        callees_announce(space, module);
        modules_warn_of_traps(supervisor, module);
    } else {
        module_release(module);
    }
}

static bool order_supplement(struct supervisor *supervisor, const struct space *space,
                             const struct loaded_module *base, uint64_t seed)
{
    vector_each(awaited, &base->use->awaited)
        if (*awaited == seed)
            return true;
    char *path = arena_printf(NULL, "/proc/self/fd/%d", base->use->handle);
    struct elf_file *file = elf_file_open(path, &(struct problem){0});
    free(path);
    if (!file)
        return false;
    struct supplement_order order = {base->plan, seed, {0}};
    vector_each(module, &space->modules)
        if (is_armed_copy(*module, base))
            vector_each(callee, &(*module)->plan->callees)
                vector_push(&file->arena, &order.known, callee->start);
    vector_push(&base->plan->file->arena, &base->use->awaited, seed);
    base->use->modules++;
    planner_add_supplement(supervisor->planner, file, order);
    return true;
}

void callees_take_supplement(struct file_plan *supplement)
{
    const struct file_plan *base = supplement->base;
    struct plan_use *use = base->use;
    for (size_t i = use->awaited.count; i-- > 0;)
        if (use->awaited.items[i] == supplement->seed)
            use->awaited.items[i] = use->awaited.items[--use->awaited.count];
    vector_push(&base->file->arena, &use->supplements, supplement);
    use->modules--;
}

/* A supplement that was made for another process may not fit this one, so each request may order one more. */
static int follow_function(struct supervisor *supervisor, struct task *task, const struct loaded_module *base,
                           uint64_t address)
{
    struct space *space = task->thread.space;
    struct frame frame;
    if (is_followed(space, base, address))
        return FOLLOWED_CLOSELY;
    /* Go keeps the addresses at which it has preempted its goroutines where they cannot be found. */
    if (elf_file_is_go(base->plan->file) || !frame_find(base->plan->file, address - base->bias, &frame))
        return FOLLOWED_NEVER;
    /* The parent of a vfork cannot be held. */
    if (task->is_vforked)
        return FOLLOWED_NOT_NOW;
    vector_each(supplement, &base->use->supplements) {
        if (plan_has_callee(*supplement, frame.start) && has_room_for(space, base, *supplement)) {
            task->asking.supplement = *supplement;
            task->asking.supplemented = base;
            return FOLLOWED_SOON;
        }
    }
    size_t tries = 0;
    vector_each(supplement, &base->use->supplements)
        tries += (*supplement)->seed == frame.start;
    if (task->asking.seed != frame.start) {
        task->asking.seed = frame.start;
        task->asking.tries = tries;
    }
    if (tries > task->asking.tries || tries >= MOST_SUPPLEMENTS_PER_SEED ||
        !order_supplement(supervisor, space, base, frame.start))
        return FOLLOWED_NEVER;
    return planner_is_worth_waiting_for(supervisor->planner, LONGEST_PAUSE) ? FOLLOWED_SOON
                                                                            : FOLLOWED_NOT_NOW;
}

/* An entry of the linkage table leads to whatever its word holds: the function, or until that is bound a
 * stub, which leads to the loader. So an answer that took two steps may change. */
static int follow(struct supervisor *supervisor, struct task *task, uint64_t address, int *steps)
{
    enum {
        MOST_STEPS = 3
    };
    for (*steps = 0; *steps <= MOST_STEPS; ++*steps) {
        const struct loaded_module *base = module_at(task->thread.space, address);
        uint64_t slot = base ? exits_linkage_slot(base->plan->file, address - base->bias) : 0;
        if (base && !slot)
            return follow_function(supervisor, task, base, address);
        if (!base || !tracee_read(task->thread.space->memory, base->bias + slot, &address, sizeof address))
            break;
    }
    return task->thread.space->lacks_plans ? FOLLOWED_NOT_NOW : FOLLOWED_NEVER;
}

bool callees_answer(struct supervisor *supervisor, struct task *task, int64_t *result)
{
    uint64_t address = task->asking.request.arguments[0];
    int steps;
    /* Requests are also heard while the other threads come to a stop. */
    if (supervisor->holds_parked)
        return false;
    task->asking.supplement = NULL;
    int answer = follow(supervisor, task, address, &steps);
    if (answer == FOLLOWED_SOON && task->asking.supplement && task->asking.has_been_armed)
        answer = FOLLOWED_NEVER;
    *result = answer == FOLLOWED_CLOSELY && steps ? FOLLOWED_BLINDLY : answer;
    if (answer > FOLLOWED_NOT_NOW && steps <= 1)
        keep_answer(task->thread.space, address, (enum followed) * result);
    return answer != FOLLOWED_SOON;
}

void callees_arm_supplements(struct supervisor *supervisor)
{
    if (!(supervisor->bundle->needs & NEEDS_TAIL_CALLS))
        return;
    for (size_t i = 0; i < supervisor->tasks.count; i++) {
        struct task *task = supervisor->tasks.items[i];
        int64_t result;
        if (task->state != TASK_PARKED || task->asking.request.kind != REQUEST_FOLLOW ||
            callees_answer(supervisor, task, &result) || !task->asking.supplement)
            continue;
        struct space *space = task->thread.space;
        task->asking.has_been_armed = true;
        space->references++;
        arm(supervisor, space, task->asking.supplemented, task->asking.supplement);
        hold_end(supervisor);
        space_release(space);
        requests_expect(supervisor);
        return;
    }
}
