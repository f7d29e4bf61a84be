/* The pool: keeps freed device memory for reuse, which spares the driver's slow calls.
 *
 * Each block is one cuMemAlloc, so it can be shared over IPC and given back on its own. Sizes are
 * rounded up to one of eight steps in each doubling, which wastes at most an eighth. */
#include "pool.h"

static Pool *all_pools;
bool builtin_pools_hold = true;

/* ---- Size classes ---- */

size_t
bin_size(size_t bin)
{
    return (STEPS + bin % STEPS) << (bin / STEPS + SMALLEST_BLOCK_LOG - STEP_BITS);
}

/* The smallest bin that fits, or the last. */
size_t
bin_number(size_t size)
{
    if (size <= bin_size(0)) {
        return 0;
    }
    size_t steps = (size - 1) >> (SMALLEST_BLOCK_LOG - STEP_BITS), doublings = 0;
    for (; steps >= 2 * (size_t)STEPS; steps >>= 1) {
        doublings++;
    }
    return Py_MIN(doublings * STEPS + steps - STEPS + 1, BIN_COUNT - 1);
}

/* ---- Giving blocks back ---- */

static void
hold_block(Pool *self, Block *block)
{
    Block **bin = &self->bins[bin_number(block->size)];
    block->next = *bin;
    *bin = block;
    self->held_blocks++;
    self->held_bytes += block->size;
}

static Block *
take_block(Pool *self, size_t bin)
{
    Block *block = self->bins[bin];
    self->bins[bin] = block->next;
    self->held_blocks--;
    self->held_bytes -= block->size;
    return block;
}

static CUresult
free_block(Pool *self, Block *block)
{
    CUdeviceptr address = block->address;
    self->managed_bytes -= block->size;
    PyMem_Free(block);
    return CUDA_RESULT_NOGIL(cuMemFree(address));
}

/* Frees every block even if some fail, and returns the last failure. The context is entered. All
 * are taken out first, since other threads may give blocks back as fast as they are freed. */
static CUresult
free_idle_blocks(Pool *self)
{
    Block *idle = NULL;
    for (size_t bin = 0; bin < BIN_COUNT; bin++) {
        while (self->bins[bin] != NULL) {
            Block *block = take_block(self, bin);
            block->next = idle;
            idle = block;
        }
    }
    CUresult failure = CUDA_SUCCESS;
    while (idle != NULL) {
        Block *block = idle;
        idle = block->next;
        CUresult result = free_block(self, block);
        failure = result == CUDA_SUCCESS ? failure : result;
    }
    return failure;
}

int
pool_free_held(Pool *self)
{
    if (!resource_is_open(&self->resource) || self->held_blocks == 0) {
        return 0;
    }
    Context *context = self->resource.context;
    if (context_enter(context) < 0) {
        return -1;
    }
    CUresult result = free_idle_blocks(self);
    return context_leave(context->lost ? 0 : driver_check("cuMemFree", result));
}

/* After Ctrl-C a free could wait for ever. */
static bool
can_give_back(const Pool *self)
{
    return self->held_blocks > 0 && Py_REFCNT(self) > 0 && resource_is_open(&self->resource) &&
           self->resource.context->interrupted == NULL;
}

/* Freeing lets other threads change the list, so each search starts afresh. */
void
pools_free_held(void)
{
    size_t count = 0;
    for (Pool *pool = all_pools; pool != NULL; pool = pool->next) {
        count++;
    }
    while (count-- > 0) {
        Pool *pool = all_pools;
        while (pool != NULL && !can_give_back(pool)) {
            pool = pool->next;
        }
        if (pool == NULL) {
            return;
        }
        Py_INCREF(pool);
        if (context_enter(pool->resource.context) == 0) {
            /* A fault is left for its context's next call to report. */
            (void)free_idle_blocks(pool);
            context_leave(0);
        }
        PyErr_Clear();
        Py_DECREF(pool);
    }
}

PoolTotals
pools_totals(void)
{
    PoolTotals totals = {0, 0};
    for (Pool *pool = all_pools; pool != NULL; pool = pool->next) {
        totals.in_use += pool->managed_bytes - pool->held_bytes;
        totals.idle += pool->held_bytes;
    }
    return totals;
}

static Block *
retire(Allocation *allocation)
{
    allocation->pool->active_blocks--;
    allocation->pool->active_bytes -= allocation->size;
    return allocation->block;
}

static bool
pooled_recycle(Resource *resource)
{
    Allocation *allocation = (Allocation *)resource;
    Pool *pool = allocation->pool;
    Block *block = allocation->block;
    if (block == NULL) {
        return true;
    }
    if (!pool->holding || block->size != bin_size(bin_number(block->size)) ||
        pool->held_bytes + block->size > pool->max_held_bytes) {
        return false;
    }
    /* Each stream that used it has waited for the inherited ones, and so stands for them. */
    block->pending = resource->used != 0 ? resource->used : resource->inherited;
    block->freed_at = resource->context->waits_begun;
    hold_block(pool, retire(allocation));
    return true;
}

static CUresult
pooled_release(Resource *resource)
{
    Allocation *allocation = (Allocation *)resource;
    return allocation->block == NULL ? CUDA_SUCCESS
                                     : free_block(allocation->pool, retire(allocation));
}

static const ResourceKind pooled_kind = {"device allocation", "freed", pooled_release,
                                         pooled_recycle, false};

/* ---- Allocating ---- */

static Block *
new_block(Pool *self, size_t size)
{
    Block *block = PyMem_Calloc(1, sizeof(Block));
    if (block == NULL) {
        PyErr_NoMemory();
        return NULL;
    }
    if (context_enter(self->resource.context) < 0) {
        PyMem_Free(block);
        return NULL;
    }
    block->size = self->holding ? Py_MAX(size, bin_size(bin_number(size))) : size;
    CUresult result = allocate_device_memory(&block->address, block->size);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && block->size > size) {
        block->size = size;
        result = allocate_device_memory(&block->address, size);
    }
    if (context_leave(memory_check("cuMemAlloc", result, size)) < 0) {
        PyMem_Free(block);
        return NULL;
    }
    self->managed_bytes += block->size;
    return block;
}

/* A block whose address left culet may be in use on any stream, so it needs a wait for them all. */
static Block *
find_block(Pool *self, size_t size)
{
    Context *context = self->resource.context;
    size_t bin = bin_number(size);
    Block *block = self->bins[bin];
    if (block == NULL) {
        return new_block(self, size);
    }
    if (context->waits_done > block->freed_at) {
        block->pending = 0;
    }
    if ((block->pending & ANY_STREAM) == 0) {
        return take_block(self, bin);
    }
    if (context->captures > 0 || context->interrupted != NULL) {
        return new_block(self, size);
    }
    take_block(self, bin);
    int status = context_wait(context);
    bool cut_short = context->waits_done <= block->freed_at; /* by a capture that has begun */
    if (status < 0 || cut_short) {
        hold_block(self, block);
        return status < 0 ? NULL : new_block(self, size);
    }
    block->pending = 0;
    return block;
}

/* The pool is pinned. */
static Allocation *
new_allocation(Pool *self, size_t size)
{
    Allocation *allocation = (Allocation *)PyType_GenericAlloc(memory_state->pooled_type, 0);
    if (allocation == NULL || resource_check(&self->resource) < 0) {
        Py_XDECREF(allocation);
        return NULL;
    }
    allocation->pool = (Pool *)Py_NewRef(self);
    resource_open(&allocation->resource, self->resource.context, &pooled_kind);
    resource_pin(&allocation->resource);
    Block *block = size == 0 ? NULL : find_block(self, size);
    if (block != NULL) {
        allocation->block = block;
        allocation->address = block->address;
        allocation->size = size;
        allocation->resource.inherited = block->pending;
        self->active_blocks++;
        self->active_bytes += size;
    }
    resource_unpin(&allocation->resource);
    if (block == NULL && size > 0) {
        Py_CLEAR(allocation);
    }
    return allocation;
}

/* Whether a graph's temporary could have come from the allocation that is `wanted`. */
static bool
is_alike(const Resource *resource, const void *wanted)
{
    const Allocation *found = (const Allocation *)resource, *model = wanted;
    return found->pool == model->pool && found->size == model->size;
}

static Allocation *
new_temporary(Pool *self, size_t size, Graph *graph)
{
    Allocation wanted = {.size = size, .pool = self};
    Allocation *allocation = (Allocation *)graph_find_unused(graph, is_alike, &wanted);
    if (allocation == NULL) {
        allocation = new_allocation(self, size);
        if (allocation != NULL && graph_adopt(graph, &allocation->resource) < 0) {
            Py_CLEAR(allocation);
        }
    }
    return allocation;
}

Allocation *
pool_allocate(Pool *self, size_t size)
{
    if (resource_check(&self->resource) < 0) {
        return NULL;
    }
    Context *context = self->resource.context;
    Graph *graph = context->captures > 0 ? graph_capturing() : NULL;
    resource_pin(&self->resource); /* another thread may detach the context meanwhile */
    if (context->interrupted != NULL && context->captures == 0) {
        pending_collect(); /* the blocks whose frees Ctrl-C put off may be due */
    }
    Allocation *allocation =
        graph == NULL ? new_allocation(self, size) : new_temporary(self, size, graph);
    resource_unpin(&self->resource);
    return allocation;
}

/* ---- The pool's own lifetime ---- */

static CUresult
pool_release(Resource *resource)
{
    return free_idle_blocks((Pool *)resource);
}

static const ResourceKind pool_kind = {"memory pool", "closed", pool_release, NULL, false};

void
pool_open(Pool *self, Context *context)
{
    resource_open(&self->resource, context, &pool_kind);
}

Pool *
pool_new(PyTypeObject *type)
{
    Pool *self = (Pool *)type->tp_alloc(type, 0);
    if (self != NULL) {
        self->holding = true;
        self->max_held_bytes = PY_SSIZE_T_MAX;
        self->next = all_pools;
        all_pools = self;
    }
    return self;
}

void
pool_dealloc(Pool *self)
{
    if (Py_IS_TYPE(self, memory_state->pool_type) && resource_revived(&self->resource)) {
        return;
    }
    Pool **link = &all_pools;
    while (*link != self) {
        link = &(*link)->next;
    }
    *link = self->next;
    resource_finish(&self->resource);
    object_free(self);
}

Pool *
builtin_pool(Context *context)
{
    if (context_check(context) < 0) {
        return NULL;
    }
    if (context->pool == NULL) {
        Pool *self = pool_new(memory_state->pool_type);
        if (self == NULL) {
            return NULL;
        }
        self->holding = builtin_pools_hold;
        pool_open(self, context);
        resource_disown(&self->resource);
        context->pool = (PyObject *)self;
    }
    return (Pool *)context->pool;
}

Allocation *
pool_allocate_builtin(Context *context, size_t size)
{
    Pool *self = builtin_pool(context);
    return self == NULL ? NULL : pool_allocate(self, size);
}
