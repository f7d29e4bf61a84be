/* What the files of the memory layer share with one another alone. */
#ifndef CULET_MEMORY_INTERNAL_H
#define CULET_MEMORY_INTERNAL_H

#include "culet/memory.h"
#include "culet/os.h"

/* Each file adds its types and functions to the module. */
int allocation_exec(PyObject *module);
int pool_exec(PyObject *module);
int host_exec(PyObject *module);
int pointer_exec(PyObject *module);
int staging_exec(PyObject *module);
int memcpy_exec(PyObject *module);
int memset_exec(PyObject *module);
int migrate_exec(PyObject *module);

/* ---- allocation.c ---- */

void allocation_dealloc(PyObject *self);

/* cuMemAlloc in the entered context, which reclaims memory before it gives up. Drops the GIL. */
CUresult allocate_device_memory(CUdeviceptr *address, size_t size);

/* ---- pool.c ---- */

/* Frees the idle blocks of every pool. Drops the GIL, and never raises. */
void pools_free_held(void);

typedef struct {
    size_t in_use, idle;
} PoolTotals;

PoolTotals pools_totals(void);

/* ---- pointer.c ---- */

/* A method of anything that pointer_acquire takes. */
PyObject *pointer_as_buffer(PyObject *self, PyObject *args, PyObject *kwargs);
#define AS_BUFFER_DOC \
    "as_buffer($self, /, size, offset=0)\n--\n\n" \
    "Return a buffer at this device address, for a CUDA-aware MPI. The host must not read it."

/* ---- host.c ---- */

/* Page-locked, aligned, registered or managed memory, or a block that a pool has lent. */
typedef struct {
    Resource resource; /* aligned and lent memory have no context */
    void *data;
    size_t size;
    unsigned flags;
    PyObject *base;  /* what owns `data`, if the driver does not */
    PyObject *lease; /* of a lent block, until it is freed: its death returns the block */
} HostMemory;

HostMemory *pagelocked_new(Context *context, size_t size, unsigned flags);

/* The memory of ours that an object is, or is a view of (borrowed), or NULL. Never raises. */
HostMemory *host_memory_behind(PyObject *object);

/* ---- transfer.c ---- */

/* For the memcpy_* and memset_* functions of linear memory: refuses a read-only target, and warns
 * of a view with gaps. Either pointer may be NULL. */
int transfer_check_linear(const char *operation, const DevicePointer *target,
                          const DevicePointer *source);

/* Bracket work on `size` bytes of device memory: check, order the streams, and wait if blocking.
 * transfer_end passes a failed `status` through. */
int transfer_begin(Transfer transfer, const DevicePointer *pointer, size_t size, const char *role);
int transfer_end(Transfer transfer, const DevicePointer *pointer, int status);

/* The function's name in a format for PyArg_ParseTupleAndKeywords. */
static inline const char *
name_in_format(const char *format)
{
    return strchr(format, ':') + 1;
}

static inline size_t
saturating_product(size_t left, size_t right)
{
    return right != 0 && left > SIZE_MAX / right ? SIZE_MAX : left * right;
}

/* ---- staging.c ---- */

bool staging_pays(size_t size);

/* Copies between pageable and device memory on several threads, and waits for that alone. Returns
 * 1 if it did, and 0 if a plain copy would be as fast. The context is entered. Drops the GIL. */
int staged_copy(Context *context, bool upload, void *host, CUdeviceptr device, size_t size);

#endif
