/* The release of tscript, and the SystemTap release whose language it follows. */
#pragma once

#define TSCRIPT_VERSION "0.1"
#define SYSTEMTAP_LEVEL "4.8"
