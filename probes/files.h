/* The programs and libraries that probe points name. With --remote, every path is the host's. */
#pragma once

#include "debuginfo/elf_file.h"
#include "debuginfo/file_search.h"
#include "probes/probes.h"

struct file_search probes_search(const struct probes *probes);
/* A path, a program on PATH, or a library's name. With -x, it is first looked for as that process sees the
 * file system. The result is a path that the runtime can open, or NULL with a problem. */
const char *probes_find_file(const struct probes *probes, const char *name, struct problem *problem);
const char *probes_find_program(const struct probes *probes, const char *name);
/* The program, and the libraries that it starts with. */
text_list probes_libraries(const struct probes *probes, const char *program);
/* The target's program and its libraries, as far as they are known before the run. Empty without a target. */
text_list probes_target_files(const struct probes *probes);
struct elf_file *probes_open_file(const struct probes *probes, const char *path, struct problem *problem);
