/* Finds the processes that have given up root's privilege past every hook, as a stripped static program does.
 * runtime/inprocess/users.c says why that matters. They are looked at in turn, so the cost does not grow with
 * their number. */
#include "runtime/follow/state.h"
#include "support/system/clock.h"

#define LOOK_PERIOD (10 * MILLISECOND)

static struct space *next_of_root(struct supervisor *supervisor)
{
    size_t count = supervisor->agents.spaces.count;
    for (size_t i = 0; i < count; i++) {
        struct space *space = supervisor->agents.spaces.items[supervisor->user_turn++ % count];
        if (space->agent && !space->is_new_copy && !space->has_left_root)
            return space;
    }
    return NULL;
}

/* 0 if it is still root. A child of vfork shares the space, but its change is its own. */
static uid_t user_of(const struct supervisor *supervisor, const struct space *space)
{
    vector_each(thread, &space->threads) {
        const struct task *task = task_find(supervisor, (*thread)->tid);
        struct subject ids;
        if (task && !task->is_vforked)
            return tracee_describe_ids(process_live_thread((*thread)->pid), &ids) && ids.uid ? (uid_t)ids.euid
                                                                                             : 0;
    }
    return 0;
}

static void act_on_change(struct supervisor *supervisor, struct space *space, uid_t user)
{
    space->references++;
    const struct thread *held = hold_space(supervisor, space) ? space_choose_held(space) : NULL;
    if (held && !space->has_left_root)
        users_change(held, user);
    else if (!space->has_left_root)
        space_note_trouble(space, "the script's data cannot be hidden",
                           "it has become another user, and does not stop");
    space->has_left_root = true;
    const struct task *task =
        space->threads.count ? task_find(supervisor, space->threads.items[0]->tid) : NULL;
    if (task)
        events_report_trouble(supervisor, task);
    hold_end(supervisor);
    space_release(space);
}

void users_review(struct supervisor *supervisor)
{
    int64_t now = clock_now();
    if (now < supervisor->next_user_look || !supervisor->tasks.count)
        return;
    bool is_needed = users_are_guarded(&supervisor->agents);
    supervisor->next_user_look = is_needed ? now + LOOK_PERIOD : INT64_MAX;
    struct space *space = is_needed ? next_of_root(supervisor) : NULL;
    uid_t user = space ? user_of(supervisor, space) : 0;
    if (user)
        act_on_change(supervisor, space, user);
}
