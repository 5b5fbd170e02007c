/* A library whose marker has a semaphore and fires as soon as the library is loaded. */
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

__attribute__((section(".probes"), visibility("hidden"))) volatile unsigned short plugin_loaded_semaphore;

static __attribute__((constructor)) void on_load(void)
{
    if (plugin_loaded_semaphore)
        STAP_PROBE1(plugin, loaded, plugin_loaded_semaphore);
}
