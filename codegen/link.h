/* A linker for the little that handlers need: x86-64 objects in, one position-independent image out. */
#pragma once

#include "abi/bundle.h"

/* Sets the image's code and symbols. The symbol `region` is placed where bundle.h says that the region is. */
bool link_image(struct arena *arena, const struct bundle_bytes *objects, size_t count,
                struct bundle_image *image, struct problem *problem);
