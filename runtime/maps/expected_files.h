/* Reading a command's files before it starts, so that its first stacks are whole. */
#pragma once

#include "runtime/maps/user_maps.h"
#include "runtime/runtime.h"

/* `named` has more programs or libraries. */
void user_maps_expect_command(struct maps_keeper *keeper, const struct command *command,
                              const text_list *named);
