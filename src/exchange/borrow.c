/* A GPUArray over another library's memory.
 *
 * The memory is an allocation like any other, so streams and graphs keep track of it. Its producer
 * knows nothing of culet's streams, and so gets it back only once they have finished with it. */
#include "culet/foreign.h"
#include "internal.h"

typedef struct {
    Allocation allocation;
    PyObject *keep;
} Borrowed;

/* ---- Giving it back ---- */

static CUresult
borrowed_release(Resource *resource)
{
    Borrowed *self = (Borrowed *)resource;
    backlog_keep(resource->context, resource_backlog(resource), self->keep);
    Py_CLEAR(self->keep);
    return CUDA_SUCCESS;
}

static const ResourceKind borrowed_kind = {"memory of another library", "given back",
                                           borrowed_release, NULL, false};

/* The release has dropped `keep`, unless the interpreter is ending and it may still be in use. */
static void
borrowed_dealloc(PyObject *self)
{
    memory_state->allocation_type->tp_dealloc(self);
}

/* ---- Taking it ---- */

static PyArray_Descr *
dtype_of(const ForeignArray *source)
{
    if (source->dtype != NULL) {
        return (PyArray_Descr *)Py_NewRef(source->dtype);
    }
    const char *name = element_type_name(source->element);
    if (element_type_named(name).kind == 0) {
        PyErr_SetString(PyExc_BufferError, "culet has no dtype for the array's elements; convert "
                                           "them, or view them as integers, in its own library");
        return NULL;
    }
    bool is_bfloat = source->element.kind == KIND_BFLOAT;
    PyObject *module = PyImport_ImportModule(is_bfloat ? "ml_dtypes" : "numpy");
    if (module == NULL && is_bfloat && PyErr_ExceptionMatches(PyExc_ModuleNotFoundError)) {
        PyErr_SetString(PyExc_ModuleNotFoundError,
                        "an array of bfloat16 needs the package ml_dtypes; install it");
    }
    PyObject *scalar = module == NULL ? NULL : PyObject_GetAttrString(module, name);
    PyArray_Descr *dtype = scalar == NULL ? NULL : PyArray_DescrFromTypeObject(scalar);
    Py_XDECREF(scalar);
    Py_XDECREF(module);
    return dtype;
}

static Array *
wrap(const ForeignArray *source, Context *context)
{
    Layout layout = {.ndim = source->ndim};
    memcpy(layout.shape, source->shape, source->ndim * sizeof(Py_ssize_t));
    memcpy(layout.strides, source->strides, source->ndim * sizeof(Py_ssize_t));
    PyArray_Descr *dtype = dtype_of(source);
    if (dtype == NULL) {
        return NULL;
    }
    Array *array = array_wrap(context, dtype, &layout, source->address, NULL, source->readonly);
    Py_DECREF(dtype);
    return array;
}

static int
take_memory(Array *array, const ForeignArray *source, Work *work)
{
    /* PyCUDA names no stream for work on the default one. */
    Producer producer = {source->stream != NULL ? source->stream : CU_STREAM_LEGACY, NULL};
    Context *context = work_context(work);
    if (array->size > 0 && foreign_locate(source->address, context, &producer.context) < 0) {
        return -1;
    }
    Borrowed *memory = (Borrowed *)PyType_GenericAlloc(exchange_state->borrowed_type, 0);
    if (memory == NULL) {
        return -1;
    }
    memory->keep = Py_NewRef(source->keep);
    memory->allocation.address = source->address + array->low;
    memory->allocation.size = array->view.extent - array->low;
    resource_open(&memory->allocation.resource, context, &borrowed_kind);
    array->view.owner = &memory->allocation;
    return work_follow_producer(work, producer) < 0 ? -1 : array_use(array, work);
}

/* DLPack refuses what it cannot describe, such as records, and the interface may then serve. If it
 * does not, the refusal is the better explanation. */
static int
read_array(PyObject *object, CUstream consumer, bool takes_interface, ForeignArray *source)
{
    int found = foreign_read_dlpack(object, consumer, source);
    if (found > 0 || !takes_interface) {
        return found;
    }
    if (found == 0) {
        return foreign_read_interface(object, false, source);
    }
    if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) {
        return -1;
    }
    SavedError refusal = error_save();
    foreign_clear(source);
    found = foreign_read_interface(object, false, source);
    error_restore(refusal);
    if (found <= 0) {
        return -1;
    }
    PyErr_Clear();
    return 1;
}

/* PyTorch's capsule holds only the tensor, which drops its memory when its `data` is assigned. */
static int
keep_storage(PyObject *object, ForeignArray *source)
{
    if (!foreign_is_tensor(object) || !PyObject_HasAttrString(object, "untyped_storage")) {
        return 0;
    }
    PyObject *storage = PyObject_CallMethod(object, "untyped_storage", NULL);
    PyObject *both = storage == NULL ? NULL : PyTuple_Pack(2, source->keep, storage);
    Py_XDECREF(storage);
    if (both == NULL) {
        return -1;
    }
    Py_SETREF(source->keep, both);
    return 0;
}

static PyObject *
borrow(PyObject *object, bool takes_interface, Work *work)
{
    ForeignArray source = {.keep = NULL};
    int found = read_array(object, work_handle(work), takes_interface, &source);
    if (found == 0) {
        PyErr_Format(PyExc_TypeError, "%s has neither __dlpack__ nor __cuda_array_interface__",
                     Py_TYPE(object)->tp_name);
    }
    bool is_read = found > 0 && foreign_refuse_lazy(object, &source) == 0 &&
                   keep_storage(object, &source) == 0 &&
                   resource_check(&work->stream->resource) == 0;
    Array *array = is_read ? wrap(&source, work_context(work)) : NULL;
    if (array != NULL && take_memory(array, &source, work) < 0) {
        Py_CLEAR(array);
    }
    foreign_clear(&source);
    return (PyObject *)array;
}

static int
check_captures(PyObject *object, const Work *work)
{
    PyObject *method;
    int has_dlpack = optional_attribute(object, memory_state->dlpack_name, &method);
    Py_XDECREF(method);
    return has_dlpack < 0 ? -1 : work_check_borrowing(work, has_dlpack);
}

static PyObject *
exchange_borrow(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *object, *stream;
    int takes_interface;
    Work work;
    if (!PyArg_ParseTuple(args, "OOp:exchange_borrow", &object, &stream, &takes_interface) ||
        work_begin(&work, "waiting for another library's array", stream, NULL, false) < 0) {
        return NULL;
    }
    work.queued = true;
    PyObject *array =
        check_captures(object, &work) < 0 ? NULL : borrow(object, takes_interface, &work);
    return work_end_with(&work, array);
}

static PyType_Slot borrowed_slots[] = {
    {Py_tp_doc, "Device memory that belongs to another library."},
    {Py_tp_dealloc, borrowed_dealloc},
    {0, NULL},
};

static PyType_Spec borrowed_spec = {
    .name = "culet._driver._BorrowedAllocation",
    .basicsize = sizeof(Borrowed),
    .flags = C_MADE_TYPE_FLAGS,
    .slots = borrowed_slots,
};

static PyMethodDef borrow_functions[] = {
    {"exchange_borrow", exchange_borrow, METH_VARARGS,
     "exchange_borrow(array, stream, takes_interface, /)\n--\n\n"
     "Return a GPUArray over another library's array, and make `stream` wait for that."},
    {NULL},
};

int
borrow_exec(PyObject *module)
{
    if (module_add_type(module, &borrowed_spec, memory_state->allocation_type,
                        &exchange_state->borrowed_type) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, borrow_functions);
}
