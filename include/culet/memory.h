/* The memory layer: allocations, the pool, device pointers, and copies. */
#ifndef CULET_MEMORY_H
#define CULET_MEMORY_H

#include "culet/work.h"

typedef struct {
    PyTypeObject *allocation_type, *pooled_type, *ipc_type, *pool_type, *view_type;
    PyTypeObject *host_type, *pagelocked_type, *aligned_type, *registered_type, *managed_type;
    PyTypeObject *lent_type;
    PyTypeObject *holder_type, *staging_type, *work_type;
    PyObject *gpudata_name, *array_interface_name;
    PyObject *dlpack_name, *dlpack_table_name, *is_conj_name, *is_neg_name;
} MemoryState;

extern MemoryState *memory_state;
int memory_exec(PyObject *module);

/* ---- Allocations ---- */

typedef struct Pool Pool;

/* Memory that kernels can address: from cuMemAlloc, a pool or another process. */
typedef struct {
    Resource resource;
    CUdeviceptr address;
    size_t size;
    Pool *pool;          /* where it goes back to, or NULL */
    struct Block *block; /* the pool's record of it, or NULL */
    PyObject *dict;      /* programs give allocations attributes; NULL until one does */
} Allocation;

/* Allocates from the context's built-in pool. May drop the GIL. A size of 0 gives an allocation
 * whose address is 0. `first_use` is NULL, or work in that context before which nothing else may
 * touch any part of the memory, as with its result. */
Allocation *pool_allocate_builtin(Context *context, size_t size, const Work *first_use);

/* As driver_check, but out of memory says what was asked, what is free and what pools hold. */
int memory_check(const char *call, CUresult result, size_t asked);

/* ---- Device pointers ---- */

/* An element type, as far as a launch compares them. */
typedef struct {
    char kind; /* NumPy's 'b', 'i', 'u', 'f' or 'c'; KIND_BFLOAT; 0 for a struct or unknown */
    unsigned char size;
} ElementType;

#define KIND_BFLOAT 'E'

ElementType element_type_of(PyArray_Descr *dtype);

/* NumPy's name for it, in static storage. */
const char *element_type_name(ElementType type);

/* The reverse; the unknown type for any other name. */
ElementType element_type_named(const char *name);

/* The one order in which an array is contiguous: 0 if it is in both, or in neither. */
typedef unsigned char Order;
enum { ORDER_C = 1, ORDER_F = 2, BOTH_ORDERS = ORDER_C | ORDER_F };

static inline Order
order_of(bool c_contiguous, bool f_contiguous)
{
    return c_contiguous == f_contiguous ? 0 : c_contiguous ? ORDER_C : ORDER_F;
}

/* The start of an array object: all that the layers below arrays need to know of one. The array
 * type derives from view_type, keeps these fields true, and owns the reference to `owner`. */
typedef struct {
    PyObject_HEAD
    Allocation *owner;   /* NULL if the memory is not an allocation of culet's */
    CUdeviceptr address; /* of the first element */
    size_t extent;       /* bytes from `address` to the end of the last element */
    ElementType element;
    bool has_gaps; /* neither C- nor Fortran-contiguous */
    Order order;
    bool readonly;
} DeviceView;

/* Programs assign an array's shape, dtype and gpudata, and these need not agree. */
static inline bool
view_overruns_owner(const DeviceView *view)
{
    return view->extent > 0 &&
           view->address - view->owner->address + view->extent > view->owner->size;
}

/* Any library's array, borrowed. Strides are in bytes. */
typedef struct {
    CUdeviceptr address; /* of the first element */
    int ndim;
    const Py_ssize_t *shape, *strides;
    Py_ssize_t itemsize;
    PyArray_Descr *dtype; /* or NULL, and then `element` tells what there is to tell */
    ElementType element;
    bool readonly;
} StridedArray;

/* The array layer sets this, since only it knows an array's shape. */
extern StridedArray (*view_as_strided)(const DeviceView *view);

/* Whether elements fill their memory, in C order or else in Fortran order. */
static inline bool
strides_are_packed(int ndim, const Py_ssize_t *shape, const Py_ssize_t *strides,
                   Py_ssize_t itemsize, bool fortran)
{
    size_t expected = (size_t)itemsize;
    for (int step = 0; step < ndim; step++) {
        int axis = fortran ? step : ndim - 1 - step;
        if (shape[axis] > 1 && (size_t)strides[axis] != expected) {
            return false;
        }
        expected *= (size_t)shape[axis];
    }
    return true;
}

static inline size_t
saturating_product(size_t left, size_t right)
{
    return right != 0 && left > SIZE_MAX / right ? SIZE_MAX : left * right;
}

typedef enum { ACCESS_READ, ACCESS_WRITE } Access;

#define EXTENT_UNKNOWN SIZE_MAX

typedef struct {
    CUdeviceptr address;
    size_t extent;   /* bytes that may be touched from `address`, or EXTENT_UNKNOWN */
    Resource *owner; /* pinned; NULL for a raw address or another library's array */
    PyObject *keep;  /* another library's array, or NULL; if `relayed`, (it, DLPack's tensor) */
    ElementType element;
    bool has_gaps, readonly;
    Order order;
    bool is_array;     /* one of ours, and not a bare allocation */
    CUstream producer; /* the stream that another library works on it on, or NULL */
    bool relayed;      /* `producer` only follows that stream, which the library does not name */
} DevicePointer;

/* The one way from an object to a device pointer. Takes an array, an allocation, an integer, an
 * array over managed memory, an object with .gpudata, a PointerHolderBase, or another library's
 * array. Raises TypeError for anything else, and LogicError for freed memory. On failure there is
 * nothing to release. */
int pointer_acquire(PyObject *object, DevicePointer *pointer);
void pointer_release(DevicePointer *pointer);

/* The same as an "O&" converter, which releases the pointer if a later argument is refused. */
int pointer_converter(PyObject *object, void *pointer);

static inline bool
is_device_view(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object); /* it has our layout, so ours is among its solid bases */
    while (type != NULL && type != memory_state->view_type) {
        type = type->tp_base;
    }
    return type != NULL;
}

/* Raises, naming `operation`, if it is read-only. */
int pointer_check_writable(const DevicePointer *target, const char *operation);

/* Raises, naming `operation` and `role` ("destination"), unless `size` bytes fit. */
int pointer_check_extent(const DevicePointer *pointer, size_t size, const char *operation,
                         const char *role);

/* Whether an object is managed memory, or an array over it. Never raises. */
bool is_managed_memory(PyObject *object);

/* Reads another library's array: 1 if it is one, 0 if not, -1 on error. */
int foreign_pointer(PyObject *object, DevicePointer *pointer);

/* Raises unless work in this context can use another library's memory. Gives the other context in
 * which that library may be working on it, or NULL. */
int foreign_locate(CUdeviceptr address, Context *context, CUcontext *other);

/* ---- Copies ---- */

/* Contiguous host memory, in C or Fortran order. */
typedef struct {
    void *data;
    size_t size;
    PyObject *owner;  /* keeps `data` alive and in place */
    Resource *memory; /* borrowed; culet's allocation or registration behind it, or NULL */
    PyObject *lease;  /* keeps a pool from lending `data` again, even if it is freed; or NULL */
} HostBuffer;

/* Takes any contiguous buffer. Refuses Python objects, memory that was freed by hand, and, if it
 * is to be written, read-only memory. `operation` is for messages. */
int host_buffer_acquire(PyObject *object, bool writable, const char *operation, HostBuffer *buffer);
void host_buffer_release(HostBuffer *buffer);

/* Whether the driver knows this host memory (page-locked or managed), so that a copy may outlive
 * the call that queued it: 1, 0 or -1. */
int host_buffer_is_locked(const HostBuffer *buffer, Context *context);
int host_array_is_locked(PyArrayObject *array, Context *context);

/* Each queues on `work`, and uses both ends for it. A copy with the host takes all of `host`. A
 * download to pageable memory is done on return, and an upload has read its pageable source. */
int copy_to_device(Work *work, const DevicePointer *target, const HostBuffer *host);
int copy_to_host(Work *work, const HostBuffer *host, const DevicePointer *source);
int copy_on_device(Work *work, const DevicePointer *target, const DevicePointer *source,
                   size_t size);

/* Copies between packed device memory and a host array with gaps, taken in C order, if the device
 * can do that by itself: 1 if it was queued, or 0, or -1. `access` is to the device's memory. */
int copy_strided(Work *work, const DevicePointer *device, PyArrayObject *host, Access access);

/* `width` is 1, 2 or 4 bytes. */
int fill_on_device(Work *work, const DevicePointer *target, uint32_t value, size_t width,
                   size_t count);

/* The bytes from the start of the first of `rows` rows to the end of the last, or SIZE_MAX if that
 * overflows. */
static inline size_t
pitched_span(size_t rows, size_t pitch, size_t width)
{
    size_t span;
    if (rows == 0) {
        return 0;
    }
    if (pitch != 0 && rows - 1 > SIZE_MAX / pitch) {
        return SIZE_MAX;
    }
    span = (rows - 1) * pitch;
    return width > SIZE_MAX - span ? SIZE_MAX : span + width;
}

/* ---- Memory in queued work: see work.h ---- */

/* As work_begin; unless the stream has a context, in that of the pointer's memory. */
int work_begin_on(Work *self, const char *operation, PyObject *stream, const DevicePointer *pointer,
                  bool blocking);

/* As work_use. Another library's stream is ordered before the work, and after it. */
int work_use_pointer(Work *self, const DevicePointer *pointer);

/* The same for a kernel, to which an array of ours from another context is as another library's. */
int work_use_array(Work *self, const DevicePointer *pointer);

/* The same for a copy or a fill, which first checks that `size` bytes may be read or written. */
int work_use_range(Work *self, const DevicePointer *pointer, size_t size, Access access);

/* Page-locked memory that the device reaches by itself. */
int work_use_host(Work *self, const HostBuffer *buffer);

/* Call before queueing a copy from memory that the host can see. The driver reads a small source at
 * once if the stream is empty, whatever the default stream's rule makes it follow. The plain
 * blocking calls do not, so blocking work waits for its turn first. */
static inline int
work_await_host_source(Work *self)
{
    return self->blocking ? work_wait(self) : 0;
}

/* Gives memory that is the work's until it has run. Its first `zeroed` bytes are cleared. */
int work_scratch(Work *self, size_t size, size_t zeroed, CUdeviceptr *address);

/* Makes the work blocking if the host can see this memory, as the driver's copies and memsets
 * without "Async" are. A capture stays as it is. */
int work_block_as_plain(Work *self, const DevicePointer *pointer);

#endif
