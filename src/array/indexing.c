/* Indexing with integers, slices, None and the ellipsis. Index arrays and masks go to Python. */
#include "internal.h"

Py_ssize_t
array_length(PyObject *object)
{
    Array *self = (Array *)object;
    if (self->ndim == 0) {
        PyErr_SetString(PyExc_TypeError, "len() of unsized object");
        return -1;
    }
    return self->shape[0];
}

/* map(self.__getitem__, range(len(self))), so that a subclass's methods are heeded. */
PyObject *
array_iterate(PyObject *self)
{
    Py_ssize_t length = PyObject_Length(self);
    PyObject *rows =
        length < 0 ? NULL : PyObject_CallFunction((PyObject *)&PyRange_Type, "n", length);
    PyObject *get = rows == NULL ? NULL : PyObject_GetAttrString(self, "__getitem__");
    PyObject *iterator =
        get == NULL ? NULL : PyObject_CallFunctionObjArgs((PyObject *)&PyMap_Type, get, rows, NULL);
    Py_XDECREF(get);
    Py_XDECREF(rows);
    return iterator;
}

static bool
is_integer(PyObject *item)
{
    return PyLong_CheckExact(item) ||
           (PyIndex_Check(item) && !PyBool_Check(item) && !PyArray_IsScalar(item, Bool) &&
            !PyArray_Check(item) && !is_array(item));
}

typedef struct {
    PyObject *const *items;
    Py_ssize_t count;
    Py_ssize_t axes_taken; /* by integers and slices */
    Py_ssize_t axes_added; /* by None, less those that integers remove */
    int ellipses;
} Index;

/* Returns whether the index is of the kind that gives a view. */
static bool
survey(PyObject *const *argument, Index *index)
{
    bool is_tuple = PyTuple_Check(*argument);
    *index = (Index){
        .items = is_tuple ? &PyTuple_GET_ITEM(*argument, 0) : argument,
        .count = is_tuple ? PyTuple_GET_SIZE(*argument) : 1,
    };
    for (Py_ssize_t n = 0; n < index->count; n++) {
        PyObject *item = index->items[n];
        if (PySlice_Check(item)) {
            index->axes_taken++;
        } else if (item == Py_None) {
            index->axes_added++;
        } else if (item == Py_Ellipsis) {
            index->ellipses++;
        } else if (is_integer(item)) {
            index->axes_taken++;
            index->axes_added--;
        } else {
            return false;
        }
    }
    return true;
}

static int
check_counts(const Index *index, int ndim)
{
    if (index->ellipses > 1) {
        PyErr_SetString(PyExc_IndexError, "an index can only have a single ellipsis ('...')");
    } else if (index->axes_taken > ndim) {
        PyErr_Format(PyExc_IndexError,
                     "too many indices for array: array is %d-dimensional, but %zd were indexed",
                     ndim, index->axes_taken);
    } else if (ndim + index->axes_added > MAX_DIMS) {
        PyErr_Format(PyExc_IndexError, "an array has at most %d dimensions", MAX_DIMS);
    } else {
        return 0;
    }
    return -1;
}

/* The view so far, and how many of its parent's axes that has used. */
typedef struct {
    Layout parent, layout;
    int axis;
    Py_ssize_t offset;
} Selection;

static void
add_axis(Selection *selection, Py_ssize_t length, Py_ssize_t stride)
{
    Layout *layout = &selection->layout;
    layout->shape[layout->ndim] = length;
    layout->strides[layout->ndim++] = stride;
}

static void
take_whole_axes(Selection *selection, Py_ssize_t count)
{
    for (; count > 0; count--) {
        int axis = selection->axis++;
        add_axis(selection, selection->parent.shape[axis], selection->parent.strides[axis]);
    }
}

static int
take_slice(Selection *selection, PyObject *slice)
{
    Py_ssize_t start, stop, step;
    if (PySlice_Unpack(slice, &start, &stop, &step) < 0) {
        return -1;
    }
    int axis = selection->axis++;
    Py_ssize_t length = PySlice_AdjustIndices(selection->parent.shape[axis], &start, &stop, step);
    Py_ssize_t stride = selection->parent.strides[axis];
    selection->offset += length > 0 ? start * stride : 0;
    add_axis(selection, length, length > 1 ? step * stride : stride);
    return 0;
}

static int
take_integer(Selection *selection, PyObject *integer)
{
    Py_ssize_t position = PyNumber_AsSsize_t(integer, PyExc_IndexError);
    if (position == -1 && PyErr_Occurred()) {
        return -1;
    }
    int axis = selection->axis++;
    Py_ssize_t length = selection->parent.shape[axis];
    if (position < -length || position >= length) {
        PyErr_Format(PyExc_IndexError, "index %zd is out of bounds for axis %d with size %zd",
                     position, axis, length);
        return -1;
    }
    position += position < 0 ? length : 0;
    selection->offset += position * selection->parent.strides[axis];
    return 0;
}

static Array *
select_view(Array *self, const Index *index)
{
    Selection selection;
    array_get_layout(self, &selection.parent);
    selection.layout.ndim = selection.axis = 0;
    selection.offset = 0;
    int status = check_counts(index, selection.parent.ndim);
    for (Py_ssize_t n = 0; n < index->count && status == 0; n++) {
        PyObject *item = index->items[n];
        if (PySlice_Check(item)) {
            status = take_slice(&selection, item);
        } else if (item == Py_None) {
            add_axis(&selection, 1, 0);
        } else if (item == Py_Ellipsis) {
            take_whole_axes(&selection, selection.parent.ndim - index->axes_taken);
        } else {
            status = take_integer(&selection, item);
        }
    }
    if (status < 0) {
        return NULL;
    }
    take_whole_axes(&selection, selection.parent.ndim - selection.axis);
    return array_view(self, self->dtype, &selection.layout, selection.offset);
}

PyObject *
array_subscript(PyObject *self, PyObject *argument)
{
    Index index;
    if (survey(&argument, &index)) {
        return (PyObject *)select_view((Array *)self, &index);
    }
    if (require_registration() < 0) {
        return NULL;
    }
    return PyObject_CallFunctionObjArgs(array_state->read_selection, self, argument, NULL);
}

int
warn_unless_scalar_fits(PyObject *value, PyArray_Descr *dtype)
{
    npy_int64 element;
    if (!PyDataType_ISSIGNED(dtype) ||
        !(PyArray_IsScalar(value, Integer) || PyArray_IsScalar(value, Floating)) ||
        PyArray_Pack(dtype, &element, value) == 0) {
        return 0;
    }
    bool overflows = PyErr_ExceptionMatches(PyExc_OverflowError);
    if (!overflows && !PyErr_ExceptionMatches(PyExc_ValueError) &&
        !PyErr_ExceptionMatches(PyExc_TypeError)) {
        return -1;
    }
    PyErr_Clear(); /* NumPy's cast warns of a NaN itself, and takes a timedelta */
    if (!overflows) {
        return 0;
    }
    PyObject *message = PyUnicode_FromFormat(
        "%R does not fit in %S, so another value is stored; if that is meant, call its astype",
        value, dtype);
    int status = message == NULL ? -1 : warn_at_users_line(PyExc_RuntimeWarning, message);
    Py_XDECREF(message);
    return status;
}

static int
assign_to_view(Array *self, const Index *index, PyObject *value)
{
    if (warn_unless_scalar_fits(value, self->dtype) < 0) {
        return -1;
    }
    Array *view = select_view(self, index);
    if (view == NULL) {
        return -1;
    }
    int status = array_set(view, value, NULL, true);
    Py_DECREF(view);
    return status;
}

int
array_assign_subscript(PyObject *self, PyObject *argument, PyObject *value)
{
    if (value == NULL) {
        PyErr_SetString(PyExc_ValueError, "cannot delete array elements");
        return -1;
    }
    Index index;
    if (survey(&argument, &index)) {
        return assign_to_view((Array *)self, &index, value);
    }
    if (require_registration() < 0) {
        return -1;
    }
    PyObject *result =
        PyObject_CallFunctionObjArgs(array_state->write_selection, self, argument, value, NULL);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}
