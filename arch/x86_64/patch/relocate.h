/* Moving a whole function, where its sites have no windows of their own.
 *
 * Its branches then all run in the copy, so only the places that control reaches from elsewhere need a jump:
 * its start, landing pads, and returns from calls, which keep their addresses for the sake of unwinders. The
 * bytes in between are free for islands. */
#pragma once

#include "arch/x86_64/patch/window.h"

/* The function must have no windows yet. False if a site is left outside the copy, and the function is then
 * unchanged. */
bool relocate_function(struct arena *arena, struct function_flow *function, hop_list *hops);
/* Whether a target of its indirect jumps has moved and left no jump behind, so that they must look it up. */
bool relocate_needs_dispatch(const struct function_flow *function);
