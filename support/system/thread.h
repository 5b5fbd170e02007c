/* Threads for work in the background. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* The new thread blocks every signal, so that they still interrupt the main one. */
bool thread_start(pthread_t *thread, void *(*work)(void *argument), void *argument);
