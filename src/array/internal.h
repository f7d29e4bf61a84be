/* What the files of the array layer offer one another. */
#ifndef CULET_ARRAY_INTERNAL_H
#define CULET_ARRAY_INTERNAL_H

#include "culet/array.h"

/* ---- layout.c ---- */

/* Reads as many strides as the layout has dimensions. */
int layout_parse_strides(PyObject *strides, Layout *layout);

/* "O&" converter from "C" or "F" to a char. */
int order_converter(PyObject *object, void *order);

/* Raises if the array's size in bytes, or the distance between its ends, would overflow. */
int layout_check_size(const Layout *layout, Py_ssize_t itemsize);

/* The offsets of the lowest byte and of the one after the highest; both 0 if it is empty. */
void layout_span(const Layout *layout, Py_ssize_t itemsize, Py_ssize_t *low, Py_ssize_t *high);

/* Whether it is what layout_close_gaps would give, in the axes that are longer than 1. */
bool layout_is_contiguous(const Layout *layout, Py_ssize_t itemsize, const int *axes);

void layout_set_order(Layout *layout, Py_ssize_t itemsize, char order);

/* As sort_axes. */
void layout_sort_axes(const Layout *layout, int *axes);

/* ---- array.c ---- */

int array_add_type(PyObject *module);

/* Gives it a dtype and a layout of a size that was checked, and works out what follows. */
int array_set_layout(Array *self, PyArray_Descr *dtype, const Layout *layout);

/* Points it at the memory of any object that serves as a device pointer, or None for none. */
int array_set_memory(Array *self, PyObject *gpudata);

/* A new reference to a user's allocator; NULL, with no error, for what means the pool. */
PyObject *own_allocator(PyObject *allocator);

/* ---- subclass.c ---- */

/* The class of an array that is made from `model` (borrowed). */
PyTypeObject *array_class_after(const Array *model);

/* Gives a new array of that class the model's attributes. Steals `self`, and passes on NULL. */
Array *array_inherit(Array *self, Array *model);

/* ---- attributes.c, indexing.c, operators.c ---- */

extern PyGetSetDef array_getset[];
extern PyMemberDef array_members[];

Py_ssize_t array_length(PyObject *self);
PyObject *array_iterate(PyObject *self);
PyObject *array_subscript(PyObject *self, PyObject *index);
int array_assign_subscript(PyObject *self, PyObject *index, PyObject *value);

/* NumPy refuses to assign a scalar of its own that a signed integer cannot hold. Here it is cast,
 * for programs that rely on that, but not in silence. */
int warn_unless_scalar_fits(PyObject *value, PyArray_Descr *dtype);

#define MAX_OPERATOR_SLOTS 32

/* Writes the type slots of the operators, and returns how many there are. */
int operators_get_slots(PyType_Slot *slots);

/* Asks `find(ufunc_name, in_place)` for each operator's Elementwise. */
PyObject *operators_collect(PyObject *find);

/* ---- functions.c, transfer.c ---- */

extern PyMethodDef array_functions[];

/* Imports culet._array, unless it has filled in its part of the state. */
int require_registration(void);

/* The host array may have any layout. An upload broadcasts it; a download to NULL makes one. */
int array_upload(Array *self, PyArrayObject *host, Work *work);
PyObject *array_download(Array *self, PyArrayObject *host, Work *work);

/* array_assign as work of its own. A plain copy from an array waits as memcpy_dtod does. */
int array_set(Array *target, PyObject *source, PyObject *stream, bool is_plain);

/* A new array with a host array's values, whose axes keep their order in memory. */
Array *array_from_host(PyArrayObject *host, PyArray_Descr *dtype, PyObject *allocator, Work *work);

#endif
