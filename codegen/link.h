/* A linker for the little that handlers need: one machine's objects in, one position-independent image out.
 */
#pragma once

#include "abi/bundle.h"
#include "arch/arch.h"

/* Sets the image's code and symbols. The symbol `region` is placed where bundle.h says that the region is.
 * Where two objects define a name, the others get the later one's. */
bool link_image(struct arena *arena, const struct arch *arch, const struct bundle_bytes *objects,
                size_t count, struct bundle_image *image, struct problem *problem);
