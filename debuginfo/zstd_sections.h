/* Sections that are compressed with zstd, which elfutils reads only from 0.189 on. */
#pragma once

#include <gelf.h>

/* A descriptor of a copy of the file with those unpacked. -1 if it has none, or one is damaged. */
int zstd_sections_unpack(Elf *elf);
