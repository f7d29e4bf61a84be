/* The memcpy_* functions for linear memory. */
#include "internal.h"

static int
run_host_copy(Transfer transfer, bool upload, const DevicePointer *device, const HostBuffer *host)
{
    const DevicePointer *target = upload ? device : NULL, *source = upload ? NULL : device;
    if (transfer_check_linear(transfer.operation, target, source) < 0) {
        return -1;
    }
    return upload ? copy_to_device(transfer, device, host) : copy_to_host(transfer, host, device);
}

static PyObject *
copy_with_host(const char *format, bool upload, bool blocking, PyObject *args, PyObject *kwargs)
{
    static char *blocking_keywords[] = {"dest", "src", NULL};
    static char *async_keywords[] = {"dest", "src", "stream", NULL};
    const char *operation = name_in_format(format);
    PyObject *target, *source, *stream_argument = NULL;
    DevicePointer device;
    HostBuffer host;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, format,
                                     blocking ? blocking_keywords : async_keywords, &target,
                                     &source, &stream_argument) ||
        host_buffer_acquire(upload ? source : target, !upload, operation, &host) < 0) {
        return NULL;
    }
    int status = pointer_acquire(upload ? target : source, &device);
    if (status == 0) {
        Transfer transfer = {operation, pointer_stream(&device, stream_argument), blocking};
        status = -1;
        if (transfer.stream != NULL) {
            status = run_host_copy(transfer, upload, &device, &host);
            stream_release(transfer.stream);
        }
        pointer_release(&device);
    }
    host_buffer_release(&host);
    return none_or_error(status);
}

static PyObject *
memcpy_htod(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    return copy_with_host("OO:memcpy_htod", true, true, args, kwargs);
}

static PyObject *
memcpy_htod_async(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    return copy_with_host("OO|O:memcpy_htod_async", true, false, args, kwargs);
}

static PyObject *
memcpy_dtoh(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    return copy_with_host("OO:memcpy_dtoh", false, true, args, kwargs);
}

static PyObject *
memcpy_dtoh_async(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    return copy_with_host("OO|O:memcpy_dtoh_async", false, false, args, kwargs);
}

/* The arguments of a copy from device to device. */
typedef struct {
    DevicePointer target, source;
    size_t size;
    PyObject *target_context, *source_context, *stream;
} DeviceCopy;

/* Runs `queue` on the copy's stream, and releases its pointers. */
static PyObject *
run_device_copy(const char *operation, DeviceCopy *copy, bool blocking,
                int (*queue)(Transfer, DeviceCopy *))
{
    Transfer transfer = {operation, pointer_stream(&copy->target, copy->stream), blocking};
    int status = -1;
    if (transfer.stream != NULL) {
        status = transfer_check_linear(operation, &copy->target, &copy->source) < 0
                     ? -1
                     : queue(transfer, copy);
        stream_release(transfer.stream);
    }
    pointer_release(&copy->target);
    pointer_release(&copy->source);
    return none_or_error(status);
}

static int
queue_plain_copy(Transfer transfer, DeviceCopy *copy)
{
    return copy_on_device(transfer, &copy->target, &copy->source, copy->size);
}

static PyObject *
copy_plainly(const char *format, PyObject *args, PyObject *kwargs)
{
    static char *keywords[] = {"dest", "src", "size", "stream", NULL};
    DeviceCopy copy = {.stream = NULL};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, format, keywords, pointer_converter,
                                     &copy.target, pointer_converter, &copy.source, size_converter,
                                     &copy.size, &copy.stream)) {
        return NULL;
    }
    return run_device_copy(name_in_format(format), &copy, false, queue_plain_copy);
}

/* As in C, even the form without a stream only queues the copy. */
static PyObject *
memcpy_dtod(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    return copy_plainly("O&O&O&|O:memcpy_dtod", args, kwargs);
}

static PyObject *
memcpy_dtod_async(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    return copy_plainly("O&O&O&|O:memcpy_dtod_async", args, kwargs);
}

/* The context that was named, or else the memory's own, or else the current one. */
static Context *
context_of(PyObject *named, const DevicePointer *pointer)
{
    Context *context = pointer->owner == NULL ? NULL : pointer->owner->context;
    if ((named != Py_None || context == NULL) && !context_converter(named, &context)) {
        return NULL;
    }
    return context;
}

static int
queue_peer_copy(Transfer transfer, DeviceCopy *copy)
{
    Context *target = context_of(copy->target_context, &copy->target);
    Context *source = target == NULL ? NULL : context_of(copy->source_context, &copy->source);
    if (source == NULL || transfer_begin(transfer, &copy->target, copy->size, "destination") < 0 ||
        transfer_begin(transfer, &copy->source, copy->size, "source") < 0 ||
        (transfer.blocking && (context_wait(source) < 0 || context_wait(target) < 0)) ||
        context_check(source) < 0 || context_check(target) < 0) { /* other threads may have run */
        return -1;
    }
    Stream *stream = transfer.stream;
    if (CUDA_CALL_IN(stream_context(stream),
                     cuMemcpyPeerAsync(copy->target.address, target->handle, copy->source.address,
                                       source->handle, copy->size, stream->handle)) < 0) {
        return -1;
    }
    return transfer_end(transfer, &copy->target, pointer_after_use(&copy->source, stream));
}

static PyObject *
copy_between_peers(const char *format, bool blocking, PyObject *args, PyObject *kwargs)
{
    static char *keywords[] = {"dest",        "src",    "size", "dest_context",
                               "src_context", "stream", NULL};
    DeviceCopy copy = {.target_context = Py_None, .source_context = Py_None};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, format, keywords, pointer_converter,
                                     &copy.target, pointer_converter, &copy.source, size_converter,
                                     &copy.size, &copy.target_context, &copy.source_context,
                                     &copy.stream)) {
        return NULL;
    }
    return run_device_copy(name_in_format(format), &copy, blocking, queue_peer_copy);
}

static PyObject *
memcpy_peer(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    return copy_between_peers("O&O&O&|OOO:memcpy_peer", true, args, kwargs);
}

static PyObject *
memcpy_peer_async(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    return copy_between_peers("O&O&O&|OOO:memcpy_peer_async", false, args, kwargs);
}

#define FUNCTION(name, parameters, doc) \
    { \
        .ml_name = #name, .ml_meth = AS_METHOD(name), .ml_flags = METH_ARGS_KEYWORDS, \
        .ml_doc = #name "($module, /, " parameters ")\n--\n\n" doc \
    }
#define PEER_PARAMETERS "dest, src, size, dest_context=None, src_context=None, stream=None"

static PyMethodDef memcpy_functions[] = {
    FUNCTION(memcpy_htod, "dest, src", "Copy a host buffer to the device, and wait."),
    FUNCTION(memcpy_htod_async, "dest, src, stream=None",
             "Queue a copy of a host buffer, which is kept alive until it has run."),
    FUNCTION(memcpy_dtoh, "dest, src", "Fill a host buffer from the device, and wait."),
    FUNCTION(memcpy_dtoh_async, "dest, src, stream=None",
             "Queue a copy to a host buffer. If that is pageable, the call waits for it."),
    FUNCTION(memcpy_dtod, "dest, src, size, stream=None",
             "Queue a copy of `size` bytes on the device."),
    FUNCTION(memcpy_dtod_async, "dest, src, size, stream=None", "The same as memcpy_dtod."),
    FUNCTION(memcpy_peer, PEER_PARAMETERS, "Copy between contexts after all their work, and wait."),
    FUNCTION(memcpy_peer_async, PEER_PARAMETERS, "Queue a copy between contexts."),
    {NULL},
};

int
memcpy_exec(PyObject *module)
{
    return PyModule_AddFunctions(module, memcpy_functions);
}
