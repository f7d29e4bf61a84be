/* How each kind of memory takes part in queued work: this layer's share of work.h. */
#include "internal.h"

/* The plain calls run on the default stream of the current context, whoever's memory they touch. */
static int
share_with_current_context(Work *self)
{
    const Context *current = context_peek();
    return current == NULL || current == work_context(self) || current->closed
               ? 0
               : work_share(self, (Producer){CU_STREAM_LEGACY, current->handle}, NULL, true);
}

int
work_begin_on(Work *self, const char *operation, PyObject *stream, const DevicePointer *pointer,
              bool blocking)
{
    bool has_context = stream != NULL && PyObject_TypeCheck(stream, driver_state->stream_type);
    Context *context = has_context || pointer->owner == NULL ? NULL : pointer->owner->context;
    int is_current = context == NULL ? 0 : stream_is_of_current_context(stream, context);
    if (is_current < 0) {
        return -1;
    }
    if (work_begin(self, operation, stream, is_current ? NULL : context, blocking) < 0) {
        return -1;
    }
    return work_handle(self) == NULL && share_with_current_context(self) < 0 ? work_end(self, -1)
                                                                             : 0;
}

static int
find_library(PyObject *array, CUdeviceptr address, Context *context, Producer *producer)
{
    DevicePointer pointer;
    int found = foreign_pointer(array, &pointer);
    pointer_release(&pointer);
    /* DLPack's tensor still holds the memory of an array that its library has deleted. */
    if (found < 0 && address == 0 && PyErr_ExceptionMatches(PyExc_Exception) &&
        !PyErr_ExceptionMatches(PyExc_MemoryError)) {
        PyErr_Clear();
        producer->stream = CU_STREAM_LEGACY;
        return 0;
    }
    if (found <= 0) {
        return found;
    }
    if (address != 0 && address - pointer.address >= pointer.extent) {
        return raise_misuse("this %s has been given other memory since the capture; write into an "
                            "array instead, or capture the graph again",
                            Py_TYPE(array)->tp_name);
    }
    producer->stream = pointer.producer;
    return pointer.extent == 0 ? 0 : foreign_locate(pointer.address, context, &producer->context);
}

/* `memory` is another library's array, or the owner of one of ours in another context. */
static int
find_producer(PyObject *memory, CUdeviceptr address, Context *context, Producer *producer)
{
    if (!PyObject_TypeCheck(memory, driver_state->resource_type)) {
        return find_library(memory, address, context, producer);
    }
    const Context *home = ((Resource *)memory)->context;
    if (home != NULL && !home->closed) {
        *producer = (Producer){CU_STREAM_LEGACY, home->handle};
    }
    return 0;
}

int
work_use_pointer(Work *self, const DevicePointer *pointer)
{
    if (pointer->owner != NULL) {
        return work_use(self, pointer->owner);
    }
    if (pointer->keep == NULL || pointer->extent == 0) {
        return 0;
    }
    Producer producer = {pointer->producer, NULL};
    PyObject *array = pointer->relayed ? PyTuple_GET_ITEM(pointer->keep, 0) : pointer->keep;
    if (foreign_locate(pointer->address, work_context(self), &producer.context) < 0 ||
        work_share_at_replays(self, array, pointer->relayed ? 0 : pointer->address, find_producer) <
            0) {
        return -1;
    }
    return work_share(self, producer, pointer->keep, !pointer->relayed);
}

int
work_use_array(Work *self, const DevicePointer *pointer)
{
    if (work_use_pointer(self, pointer) < 0) {
        return -1;
    }
    const Context *home = pointer->owner == NULL ? NULL : pointer->owner->context;
    if (!pointer->is_array || home == NULL || home == work_context(self) ||
        home->device != work_context(self)->device) {
        return 0;
    }
    return work_share_at_replays(self, (PyObject *)pointer->owner, 0, find_producer) < 0
               ? -1
               : work_share(self, (Producer){CU_STREAM_LEGACY, home->handle}, NULL, true);
}

int
work_use_range(Work *self, const DevicePointer *pointer, size_t size, Access access)
{
    if ((access == ACCESS_WRITE && pointer_check_writable(pointer, self->operation) < 0) ||
        pointer_check_extent(pointer, size, self->operation, access_role(access)) < 0) {
        return -1;
    }
    return work_use_pointer(self, pointer);
}

int
work_use_host(Work *self, const HostBuffer *buffer)
{
    if (buffer->memory != NULL && resource_is_open(buffer->memory) &&
        work_use(self, buffer->memory) < 0) {
        return -1;
    }
    return work_keep(self, buffer->lease != NULL ? buffer->lease : buffer->owner);
}

int
work_scratch(Work *self, size_t size, size_t zeroed, CUdeviceptr *address)
{
    Allocation *scratch = pool_allocate_builtin(work_context(self), size, self);
    if (scratch == NULL) {
        return -1;
    }
    *address = scratch->address;
    int status = work_use(self, &scratch->resource);
    Py_DECREF(scratch);
    return status < 0 || zeroed == 0
               ? status
               : WORK_CALL(self, cuMemsetD8Async(*address, 0, zeroed, work_handle(self)));
}

int
work_block_as_plain(Work *self, const DevicePointer *pointer)
{
    if (self->blocking || self->capture != NULL) {
        return 0;
    }
    int is_visible = pointer_is_host_visible(pointer, work_context(self));
    self->blocking = is_visible > 0;
    return is_visible < 0 ? -1 : 0;
}
