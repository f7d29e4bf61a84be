/* The pool's insides, which pool.c (its workings) and pool_type.c (its Python face) share. */
#ifndef CULET_POOL_H
#define CULET_POOL_H

#include "internal.h"

#define SMALLEST_BLOCK_LOG 9
#define STEP_BITS 3
#define STEPS (1U << STEP_BITS)
#define LARGEST_BLOCK_LOG 62
#define BIN_COUNT ((LARGEST_BLOCK_LOG - SMALLEST_BLOCK_LOG) * STEPS + 1)

typedef struct Block {
    CUdeviceptr address;
    size_t size;
    StreamSet pending; /* streams that may still be using it */
    uint64_t freed_at; /* its context's waits_begun, when it was last freed */
    struct Block *next;
} Block;

struct Pool {
    Resource resource; /* opened at the first allocation */
    bool holding;
    size_t max_held_bytes;
    size_t held_blocks, held_bytes, active_blocks, active_bytes, managed_bytes;
    Pool *next;
    Block *bins[BIN_COUNT];
};

/* Whether the built-in pools of contexts made from now on keep freed blocks. */
extern bool builtin_pools_hold;

size_t bin_size(size_t bin);
size_t bin_number(size_t size);

Pool *pool_new(PyTypeObject *type);
void pool_dealloc(Pool *self);
void pool_open(Pool *self, Context *context);

/* Borrowed. */
Pool *builtin_pool(Context *context);

/* Both may drop the GIL. */
Allocation *pool_allocate(Pool *self, size_t size);
int pool_free_held(Pool *self);

#endif
