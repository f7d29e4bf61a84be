/* The module's functions that culet._array is written with. */
#include "internal.h"

int
require_registration(void)
{
    if (array_state->operators == NULL) {
        PyObject *package = PyImport_ImportModule("culet._array");
        if (package == NULL) {
            return -1;
        }
        Py_DECREF(package);
    }
    return array_state->operators != NULL ? 0 : raise_misuse("GPUArray is still being imported");
}

static PyObject *
register_python_side(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyTypeObject *array_class;
    PyObject *find_operator, *assign, *read_selection, *write_selection;
    if (!PyArg_ParseTuple(args, "O!OOOO", &PyType_Type, &array_class, &find_operator, &assign,
                          &read_selection, &write_selection)) {
        return NULL;
    }
    if (!PyType_IsSubtype(array_class, array_state->array_type)) {
        return PyErr_Format(PyExc_TypeError, "%R does not derive from ArrayBase", array_class);
    }
    PyObject *operators = operators_collect(find_operator);
    if (operators == NULL) {
        return NULL;
    }
    Py_XSETREF(array_state->array_class, (PyTypeObject *)Py_NewRef(array_class));
    Py_XSETREF(array_state->assign, Py_NewRef(assign));
    Py_XSETREF(array_state->read_selection, Py_NewRef(read_selection));
    Py_XSETREF(array_state->write_selection, Py_NewRef(write_selection));
    Py_XSETREF(array_state->operators, operators);
    Py_RETURN_NONE;
}

/* ---- Making arrays ---- */

static PyObject *
allocate_from_pool(PyObject *Py_UNUSED(module), PyObject *argument)
{
    size_t size;
    Context *context = size_converter(argument, &size) ? context_current() : NULL;
    return context == NULL ? NULL : (PyObject *)pool_allocate_builtin(context, size, NULL);
}

/* Serves empty(shape, dtype) with no parsing; any other call is one to GPUArray. */
static PyObject *
empty(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    if (require_registration() < 0) {
        return NULL;
    }
    bool is_plain = names == NULL ? count == 2
                                  : count == 1 && PyTuple_GET_SIZE(names) == 1 &&
                                        PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0),
                                                                         "dtype") == 0;
    if (!is_plain) {
        return PyObject_Vectorcall((PyObject *)array_state->array_class, args, count, names);
    }
    Layout layout;
    PyArray_Descr *dtype;
    if (layout_parse_shape(args[0], &layout) < 0 || !dtype_converter(args[1], &dtype)) {
        return NULL;
    }
    layout_close_gaps(&layout, PyDataType_ELSIZE(dtype), NULL);
    Array *array = array_new(NULL, NULL, dtype, &layout, NULL);
    Py_DECREF(dtype);
    return (PyObject *)array;
}

/* `stream` is NULL, or the argument for the work that will write the whole array first. */
static Array *
new_array(PyTypeObject *type, Context *context, PyArray_Descr *dtype, const Layout *layout,
          PyObject *allocator, PyObject *stream)
{
    if (stream == NULL) {
        return array_new(type, context, dtype, layout, allocator);
    }
    Work work;
    if ((context == NULL && (context = context_current()) == NULL) ||
        work_begin(&work, "allocating", stream, context, false) < 0) {
        return NULL;
    }
    PyObject *array = (PyObject *)array_new_for(&work, type, dtype, layout, allocator);
    return (Array *)work_end_with(&work, array);
}

static PyObject *
allocate(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    static char *keywords[] = {"shape", "dtype", "allocator", "order", "like", "result_on", NULL};
    PyObject *shape, *allocator = NULL, *stream = NULL;
    PyArray_Descr *dtype;
    char order = 'C';
    Array *like = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO&|OO&O&O", keywords, &shape, dtype_converter,
                                     &dtype, &allocator, order_converter, &order, array_converter,
                                     &like, &stream)) {
        return NULL;
    }
    Layout layout;
    Array *array = NULL;
    if (layout_parse_shape(shape, &layout) == 0) {
        layout_set_order(&layout, PyDataType_ELSIZE(dtype), order);
        array =
            new_array(NULL, like == NULL ? NULL : like->context, dtype, &layout, allocator, stream);
    }
    Py_DECREF(dtype);
    return (PyObject *)array;
}

static PyObject *
allocate_like(PyObject *Py_UNUSED(module), PyObject *args)
{
    static const char letters[] = {[NPY_ANYORDER + 1] = 'A',
                                   [NPY_CORDER + 1] = 'C',
                                   [NPY_FORTRANORDER + 1] = 'F',
                                   [NPY_KEEPORDER + 1] = 'K'};
    Array *model;
    PyArray_Descr *dtype;
    NPY_ORDER order = NPY_KEEPORDER;
    PyObject *stream = NULL;
    if (!PyArg_ParseTuple(args, "O&O&O&|O", array_converter, &model, dtype_converter, &dtype,
                          PyArray_OrderConverter, &order, &stream)) {
        return NULL;
    }
    Layout layout;
    array_copy_layout(model, letters[order + 1], PyDataType_ELSIZE(dtype), &layout);
    Array *array = array_inherit(new_array(array_class_after(model), model->context, dtype, &layout,
                                           model->allocator, stream),
                                 model);
    Py_DECREF(dtype);
    return (PyObject *)array;
}

static int
parse_strides_or_order(PyObject *object, Py_ssize_t itemsize, Layout *layout)
{
    if (!PyUnicode_Check(object)) {
        return layout_parse_strides(object, layout);
    }
    char order = 'C';
    if (!order_converter(object, &order)) {
        return -1;
    }
    layout_set_order(layout, itemsize, order);
    return 0;
}

static PyObject *
make_view(PyObject *Py_UNUSED(module), PyObject *args)
{
    Array *parent;
    PyObject *shape, *strides;
    PyArray_Descr *dtype = NULL;
    Py_ssize_t offset = 0;
    if (!PyArg_ParseTuple(args, "O&OO|O&n", array_converter, &parent, &shape, &strides,
                          dtype_converter, &dtype, &offset)) {
        return NULL;
    }
    if (dtype == NULL) {
        dtype = (PyArray_Descr *)Py_NewRef(parent->dtype);
    }
    Layout layout;
    Array *view = NULL;
    if (layout_parse_shape(shape, &layout) == 0 &&
        parse_strides_or_order(strides, PyDataType_ELSIZE(dtype), &layout) == 0 &&
        layout_check_size(&layout, PyDataType_ELSIZE(dtype)) == 0) {
        view = array_view(parent, dtype, &layout, offset);
    }
    /* The parent counts too: indexing by an array reaches all of it from a view of one element.
     * If it has no memory yet, neither has the view, and each raises when it is used. */
    if (view != NULL && parent->view.owner != NULL &&
        (array_check_bounds(parent) < 0 || array_check_bounds(view) < 0)) {
        Py_CLEAR(view);
    }
    Py_DECREF(dtype);
    return (PyObject *)view;
}

/* ---- Copying ---- */

static PyObject *
from_host(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *host;
    PyObject *allocator, *stream;
    int blocking;
    Context *context = NULL;
    PyArray_Descr *dtype;
    Array *like = NULL;
    if (!PyArg_ParseTuple(args, "O!OOp|O&", &PyArray_Type, &host, &allocator, &stream, &blocking,
                          array_converter, &like) ||
        !dtype_converter((PyObject *)PyArray_DESCR(host), &dtype)) {
        return NULL;
    }
    if (like != NULL) {
        context = like->context;
    }
    Work work;
    PyObject *array =
        work_begin(&work, "to_gpu", stream, context, blocking) < 0
            ? NULL
            : work_end_with(&work, (PyObject *)array_from_host(host, dtype, allocator, &work));
    Py_DECREF(dtype);
    return array;
}

static PyObject *
upload(PyObject *Py_UNUSED(module), PyObject *args)
{
    Array *array;
    PyArrayObject *host;
    PyObject *stream;
    int blocking;
    if (!PyArg_ParseTuple(args, "O&O!Op", array_converter, &array, &PyArray_Type, &host, &stream,
                          &blocking)) {
        return NULL;
    }
    Work work;
    if (work_begin(&work, "GPUArray.set", stream, array->context, blocking) < 0) {
        return NULL;
    }
    return none_or_error(work_end(&work, array_upload(array, host, &work)));
}

static PyObject *
download(PyObject *Py_UNUSED(module), PyObject *args)
{
    Array *array;
    PyArrayObject *host;
    PyObject *stream;
    int blocking;
    if (!PyArg_ParseTuple(args, "O&O&Op", array_converter, &array, PyArray_OutputConverter, &host,
                          &stream, &blocking)) {
        return NULL;
    }
    Work work;
    if (work_begin(&work, "GPUArray.get", stream, array->context, blocking) < 0) {
        return NULL;
    }
    return work_end_with(&work, array_download(array, host, &work));
}

static PyObject *
assign(PyObject *Py_UNUSED(module), PyObject *args)
{
    Array *target;
    PyObject *source, *stream = NULL;
    int is_plain = false;
    if (!PyArg_ParseTuple(args, "O&O|Op", array_converter, &target, &source, &stream, &is_plain)) {
        return NULL;
    }
    return array_set(target, source, stream, is_plain) < 0 ? NULL : Py_NewRef(target);
}

/* ---- Asking ---- */

static PyObject *
check_scalar(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *value;
    PyArray_Descr *dtype;
    if (!PyArg_ParseTuple(args, "OO!", &value, &PyArrayDescr_Type, &dtype) ||
        warn_unless_scalar_fits(value, dtype) < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *
overlap(PyObject *Py_UNUSED(module), PyObject *args)
{
    Array *first, *second;
    if (!PyArg_ParseTuple(args, "O&O&", array_converter, &first, array_converter, &second)) {
        return NULL;
    }
    return PyBool_FromLong(arrays_overlap(first, second));
}

PyMethodDef array_functions[] = {
    {"array_register", register_python_side, METH_VARARGS,
     "array_register(array_class, find_operator, assign, read_selection, write_selection, "
     "/)\n--\n\n"
     "Hand over the parts of GPUArray that are written in Python."},
    {"array_pool_allocate", allocate_from_pool, METH_O,
     "array_pool_allocate(nbytes, /)\n--\n\nAllocate from the current context's built-in pool."},
    {"array_empty", AS_METHOD(empty), METH_FASTCALL | METH_KEYWORDS,
     "array_empty(shape, dtype=None, allocator=None, base=None, gpudata=None, strides=None, "
     "order='C')\n--\n\nA new GPUArray whose elements are not set.\n\n"
     "It takes the arguments of `GPUArray`, and raises what that does.\n\n"
     "Example:\n"
     "    >>> gpuarray.empty((2, 3), np.float32).strides\n"
     "    (12, 4)"},
    {"array_allocate", AS_METHOD(allocate), METH_ARGS_KEYWORDS,
     "array_allocate(shape, dtype, allocator=None, order='C', like=None, result_on=...)\n--\n\n"
     "A new contiguous array, in the context of the array `like`. With `result_on`, the caller's "
     "next work is on that stream and writes all of it."},
    {"array_allocate_like", allocate_like, METH_VARARGS,
     "array_allocate_like(model, dtype, order, result_on=..., /)\n--\n\n"
     "A new contiguous array with the class, shape, context and allocator of another."},
    {"array_view", make_view, METH_VARARGS,
     "array_view(parent, shape, strides, dtype=None, offset=0, /)\n--\n\n"
     "Any view that lies within its parent's allocation. `strides` may be 'C' or 'F'."},
    {"array_from_host", from_host, METH_VARARGS,
     "array_from_host(host, allocator, stream, blocking, like=None, /)\n--\n\n"
     "A new array with the values of an ndarray."},
    {"array_upload", upload, METH_VARARGS,
     "array_upload(array, host, stream, blocking, /)\n--\n\nCopy an ndarray into an array."},
    {"array_download", download, METH_VARARGS,
     "array_download(array, host, stream, blocking, /)\n--\n\n"
     "Copy an array into an ndarray of its shape, or into a new one for None."},
    {"array_assign", assign, METH_VARARGS,
     "array_assign(target, source, stream=None, plain=False, /)\n--\n\n"
     "Do `target[...] = source`, and return the target. If `plain`, wait as memcpy_dtod does."},
    {"array_check_scalar", check_scalar, METH_VARARGS,
     "array_check_scalar(value, dtype, /)\n--\n\n"
     "Warn, as assigning to a slice does, of a NumPy scalar that does not fit."},
    {"array_overlap", overlap, METH_VARARGS,
     "array_overlap(first, second, /)\n--\n\nWhether two arrays' ranges of addresses meet."},
    {NULL},
};
