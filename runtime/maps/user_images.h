/* Copies a file's unwinding rules, symbols and lines into the region, as abi/user_maps.h describes them.
 */
#pragma once

#include "debuginfo/elf_file.h"
#include "runtime/region.h"

/* The name of the code that tscript puts into a target. */
#define OWN_CODE_NAME "[tscript]"

/* `path` is the file's name in the process. Returns the offset of an unread struct user_image, or 0 if there
 * is no room. */
offset_t user_image_reserve(const struct region *region, const char *path);
/* Gives that its tables, which takes time. `low` is the file's lowest address, and `needs` says which tables.
 * False if there is no room. */
bool user_image_fill(const struct region *region, offset_t image, const struct elf_file *file,
                     const char *path, uint64_t low, uint64_t needs);
/* Both steps for the agent, which is in no file. */
offset_t user_image_publish_agent(const struct region *region);
