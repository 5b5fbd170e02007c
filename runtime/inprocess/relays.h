/* The pages of relays: jumps that lead on to the trampolines, from the few addresses that a patch of less
 * than a whole jump can reach. */
#pragma once

#include "arch/patch/trampoline.h"
#include "runtime/inprocess/injection/inject.h"

/* The free addresses, but for those into which the stack and the heap grow. */
extent_list relays_find_room(struct arena *arena, pid_t tid);
/* 0, or minus the error. After a failure none is mapped. */
int64_t relays_map(struct injection *injection, const struct trampolines *trampolines);
void relays_unmap(struct injection *injection, const struct trampolines *trampolines);
