/* Output to a file that something like logrotate empties, renames or removes while it is being written. */
#pragma once

/* Call it before writing. It moves back to the end of a file that was emptied. If `path`, which may be NULL,
 * no longer leads to the file, the descriptor is turned to the one that is there now, or to a new one. `path`
 * must have no links in it. */
void rotation_follow(int descriptor, const char *path);
