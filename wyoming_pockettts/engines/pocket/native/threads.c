// Helper threads. The caller does whatever they do not, so a busy machine only slows it down.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

#include "kernel.h"

#define MOST_THREADS 8
// About 50 microseconds: longer than the pause between two operations, which a wake-up is not.
#define SPIN_CYCLES 150000

// Each thread starts on a run of tasks of its own, so that it reads its weights in order.
typedef struct {
    _Alignas(64) _Atomic uint64_t range;  // The end in the upper half, the next task in the lower.
    Threads *threads;
    pthread_t helper;
} Share;

struct Threads {
    Share shares[MOST_THREADS];
    _Alignas(64) atomic_int unfinished;
    _Alignas(64) atomic_uint round;
    atomic_int sleepers, closed;
    int count;
    const Call *call;
    Task *task;
    pthread_mutex_t lock;
    pthread_cond_t wake;
};

static void work(Threads *threads, int own) {
    int done = 0;
    for (int i = 0; i < threads->count; i++) {
        _Atomic uint64_t *range = &threads->shares[(own + i) % threads->count].range;
        uint64_t seen = atomic_load(range);
        while ((uint32_t)seen < seen >> 32)
            if (atomic_compare_exchange_weak(range, &seen, seen + 1)) {
                threads->task(threads->call, (uint32_t)seen++);
                done++;
            }
    }
    if (done) atomic_fetch_sub(&threads->unfinished, done);
}

static void *help(void *argument) {
    Share *share = argument;
    Threads *threads = share->threads;
    for (unsigned seen = 0;;) {
        uint64_t idle_since = __rdtsc();
        while (threads->round == seen && __rdtsc() - idle_since < SPIN_CYCLES) _mm_pause();
        if (threads->round == seen) {
            pthread_mutex_lock(&threads->lock);
            threads->sleepers++;
            if (threads->round == seen) pthread_cond_wait(&threads->wake, &threads->lock);
            pthread_mutex_unlock(&threads->lock);
            continue;
        }
        seen = threads->round;
        if (threads->closed) return NULL;
        work(threads, share - threads->shares);
    }
}

static void start_round(Threads *threads) {
    threads->round++;
    if (!threads->sleepers) return;
    pthread_mutex_lock(&threads->lock);
    threads->sleepers = 0;
    pthread_mutex_unlock(&threads->lock);
    pthread_cond_broadcast(&threads->wake);
}

void spread(const Call *call, Task *task, int count) {
    Threads *threads = call->threads;
    if (count < 2 || threads->count < 2) {
        for (int index = 0; index < count; index++) task(call, index);
        return;
    }
    threads->call = call;
    threads->task = task;
    threads->unfinished = count;
    for (int i = 0; i < threads->count; i++) {
        uint64_t first = count * i / threads->count, end = count * (i + 1) / threads->count;
        threads->shares[i].range = end << 32 | first;
    }
    start_round(threads);
    work(threads, 0);
    for (uint64_t since = __rdtsc(); threads->unfinished; _mm_pause())
        if (__rdtsc() - since > 4 * SPIN_CYCLES) sched_yield();  // A helper has lost its core.
}

// NULL if there is no memory. A helper that cannot be started is done without.
EXPORT Threads *open_threads(int count) {
    Threads *threads = aligned_alloc(64, sizeof(Threads));
    if (!threads) return NULL;
    memset(threads, 0, sizeof(Threads));
    pthread_mutex_init(&threads->lock, NULL);
    pthread_cond_init(&threads->wake, NULL);
    sigset_t every_signal, before;
    sigfillset(&every_signal);
    pthread_sigmask(SIG_BLOCK, &every_signal, &before);
    for (threads->count = 1; threads->count < least(count, MOST_THREADS); threads->count++) {
        Share *share = &threads->shares[threads->count];
        share->threads = threads;
        if (pthread_create(&share->helper, NULL, help, share)) break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return threads;
}

EXPORT void close_threads(Threads *threads) {
    threads->closed = 1;
    start_round(threads);
    for (int i = 1; i < threads->count; i++) pthread_join(threads->shares[i].helper, NULL);
    free(threads);
}
