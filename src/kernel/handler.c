/* In, Out and InOut: a host array that is copied around a launch. */
#include "internal.h"

struct Handler {
    PyObject_HEAD
    PyObject *array;
    Allocation *allocation; /* kept for the next launch; NULL before the first */
    bool uploads, downloads;
};

/* ---- Around a launch ---- */

static int
acquire_host(Handler *self, HostBuffer *host)
{
    if (self->array == NULL) {
        raise_misuse("this %s has no array", Py_TYPE(self)->tp_name);
        return -1;
    }
    const char *operation = self->downloads ? (self->uploads ? "InOut" : "Out") : "In";
    return host_buffer_acquire(self->array, self->downloads, operation, host);
}

/* Returns the device memory for the array as it is now. */
static Allocation *
device_memory(Handler *self, Context *context, const HostBuffer *host)
{
    Allocation *kept = self->allocation;
    if (kept != NULL && resource_is_open(&kept->resource) && kept->resource.context == context &&
        kept->size == host->size) {
        return (Allocation *)Py_NewRef(kept);
    }
    Allocation *allocation = pool_allocate_builtin(context, host->size);
    Py_XSETREF(self->allocation, (Allocation *)Py_XNewRef(allocation));
    return allocation;
}

int
handler_pointer(Handler *self, Stream *stream, DevicePointer *pointer)
{
    HostBuffer host;
    if (acquire_host(self, &host) < 0) {
        return -1;
    }
    Allocation *allocation = NULL;
    int locked = stream->capture == NULL ? 1 : host_buffer_is_locked(&host, stream_context(stream));
    if (locked > 0 ||
        (locked == 0 && refuse_in_capture(stream, "In, Out or InOut of pageable memory") == 0)) {
        allocation = device_memory(self, stream_context(stream), &host);
    }
    int status = allocation == NULL ? -1 : pointer_acquire((PyObject *)allocation, pointer);
    if (status == 0 && PyArray_Check(host.owner)) {
        pointer->element = element_type_of(PyArray_DESCR((PyArrayObject *)host.owner));
    }
    Py_XDECREF(allocation);
    host_buffer_release(&host);
    return status;
}

static int
copy(Handler *self, Transfer transfer, const DevicePointer *pointer, bool upload)
{
    HostBuffer host;
    if (acquire_host(self, &host) < 0) {
        return -1;
    }
    int status =
        upload ? copy_to_device(transfer, pointer, &host) : copy_to_host(transfer, &host, pointer);
    host_buffer_release(&host);
    return status;
}

int
handler_before_launch(Handler *self, Stream *stream, const DevicePointer *pointer, bool blocking)
{
    return self->uploads ? copy(self, (Transfer){"In", stream, blocking}, pointer, true) : 0;
}

int
handler_after_launch(Handler *self, Stream *stream, const DevicePointer *pointer, bool blocking)
{
    return self->downloads ? copy(self, (Transfer){"Out", stream, blocking}, pointer, false) : 0;
}

/* ---- The types ---- */

static int
handler_init(Handler *self, PyObject *args, PyObject *kwargs)
{
    static char *keywords[] = {"ary", NULL};
    static const char *const formats[2][2] = {{"O:ArgumentHandler", "O:Out"}, {"O:In", "O:InOut"}};
    bool both = PyObject_TypeCheck(self, kernel_state->inout_type);
    bool uploads = both || PyObject_TypeCheck(self, kernel_state->in_type);
    bool downloads = both || PyObject_TypeCheck(self, kernel_state->out_type);
    PyObject *array;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, formats[uploads][downloads], keywords, &array)) {
        return -1;
    }
    Py_XSETREF(self->array, Py_NewRef(array));
    self->uploads = uploads;
    self->downloads = downloads;
    return 0;
}

static int
handler_traverse(Handler *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->array);
    return 0;
}

static int
handler_clear(Handler *self)
{
    Py_CLEAR(self->array);
    Py_CLEAR(self->allocation);
    return 0;
}

static void
handler_dealloc(Handler *self)
{
    PyObject_GC_UnTrack(self);
    handler_clear(self);
    object_free(self);
}

static PyObject *
handler_get_device_alloc(Handler *self, PyObject *Py_UNUSED(unused))
{
    HostBuffer host;
    if (acquire_host(self, &host) < 0) {
        return NULL;
    }
    Context *context = context_current();
    Allocation *allocation = context == NULL ? NULL : device_memory(self, context, &host);
    host_buffer_release(&host);
    return (PyObject *)allocation;
}

static PyMethodDef handler_methods[] = {
    {"get_device_alloc", AS_METHOD(handler_get_device_alloc), METH_NOARGS,
     "get_device_alloc($self, /)\n--\n\nReturn the device memory that stands in for the array."},
    {NULL},
};

static PyMemberDef handler_members[] = {
    {"array", T_OBJECT_EX, offsetof(Handler, array), 0, "The host array."},
    {NULL},
};

static PyType_Slot handler_slots[] = {
    {Py_tp_doc, "ArgumentHandler(ary)\n--\n\nA kernel argument that gets device memory of a host "
                "array's size."},
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_init, handler_init},
    {Py_tp_traverse, handler_traverse},
    {Py_tp_clear, handler_clear},
    {Py_tp_dealloc, handler_dealloc},
    {Py_tp_methods, handler_methods},
    {Py_tp_members, handler_members},
    {0, NULL},
};

static PyType_Spec handler_spec = {
    .name = "culet.driver.ArgumentHandler",
    .basicsize = sizeof(Handler),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = handler_slots,
};

int
handler_exec(PyObject *module)
{
    KernelState *state = kernel_state;
    if (module_add_type(module, &handler_spec, NULL, &state->handler_type) < 0) {
        return -1;
    }
    const struct {
        const char *name;
        PyTypeObject **type;
        char *doc;
    } directions[] = {
        {"culet.driver.In", &state->in_type,
         "In(ary)\n--\n\nCopy a host array to the device before the launch."},
        {"culet.driver.Out", &state->out_type,
         "Out(ary)\n--\n\nFill a host array from the device after the launch."},
        {"culet.driver.InOut", &state->inout_type,
         "InOut(ary)\n--\n\nCopy a host array there before the launch, and back after it."},
    };
    for (size_t index = 0; index < Py_ARRAY_LENGTH(directions); index++) {
        PyType_Slot slots[] = {{Py_tp_doc, directions[index].doc}, {0, NULL}};
        PyType_Spec spec = {directions[index].name, 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                            slots};
        if (module_add_type(module, &spec, state->handler_type, directions[index].type) < 0) {
            return -1;
        }
    }
    return 0;
}
