#include "runtime/inprocess/interruption.h"

#include <errno.h>
#include <sys/syscall.h>

#include "runtime/inprocess/space.h"

enum {
    RESTART_UNLESS_HANDLED = 514 /* the kernel's ERESTARTNOHAND */
};

void interruption_hide(const struct thread *thread)
{
    /* A traced thread wakes even for a signal that it ignores, and a few calls, such as epoll_wait, then give
     * up for good. With this code they give up only if a handler runs, which is what they do untraced. */
    struct registers registers;
    if (!registers_get(thread->tid, &registers) || registers_call_result(&registers) != -EINTR ||
        registers_call(&registers) < 0 || registers_call(&registers) == SYS_close)
        return;
    registers_set_call_result(&registers, -RESTART_UNLESS_HANDLED);
    registers_set(thread->tid, &registers);
}
