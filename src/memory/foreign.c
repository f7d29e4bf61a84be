/* Another library's array as a device pointer: which protocol reads it, and where it may be used.
 */
#include "culet/foreign.h"
#include "internal.h"

void
foreign_clear(ForeignArray *array)
{
    Py_CLEAR(array->keep);
    Py_CLEAR(array->dtype);
}

bool
foreign_is_tensor(PyObject *object)
{
    return _PyType_Lookup(Py_TYPE(object), memory_state->is_neg_name) != NULL;
}

int
foreign_set_ndim(ForeignArray *array, Py_ssize_t ndim)
{
    if (ndim < 0 || ndim > NPY_MAXDIMS) {
        PyErr_Format(PyExc_ValueError, "the array has %zd dimensions, and the limit is %d", ndim,
                     NPY_MAXDIMS);
        return -1;
    }
    array->ndim = (int)ndim;
    return 0;
}

int
foreign_pack(ForeignArray *array)
{
    size_t stride = (size_t)array->itemsize;
    for (int axis = array->ndim; axis-- > 0;) {
        array->strides[axis] = (Py_ssize_t)stride;
        stride = saturating_product(stride, (size_t)Py_MAX(array->shape[axis], 1));
        if (array->shape[axis] < 0 || stride > PY_SSIZE_T_MAX) {
            PyErr_Format(PyExc_ValueError, "axis %d of the array cannot have the length %zd", axis,
                         array->shape[axis]);
            return -1;
        }
    }
    return 0;
}

static bool
is_packed(const ForeignArray *array, bool fortran)
{
    return strides_are_packed(array->ndim, array->shape, array->strides, array->itemsize, fortran);
}

static size_t
extent_of(const ForeignArray *array)
{
    size_t extent = (size_t)array->itemsize;
    for (int axis = 0; axis < array->ndim; axis++) {
        if (array->shape[axis] == 0) {
            return 0;
        }
        extent += (size_t)(array->shape[axis] - 1) * (size_t)Py_MAX(array->strides[axis], 0);
    }
    return extent;
}

static int
refuse_if(PyObject *object, PyObject *question, const char *values, const char *remedy)
{
    PyObject *method;
    int found = optional_attribute(object, question, &method);
    if (found <= 0) {
        return found;
    }
    PyObject *answer = PyObject_CallNoArgs(method);
    Py_DECREF(method);
    if (answer == Py_True) {
        PyErr_Format(PyExc_ValueError,
                     "the tensor's memory does not hold its %s values yet; pass tensor.%s()",
                     values, remedy);
    }
    Py_XDECREF(answer);
    return PyErr_Occurred() ? -1 : 0;
}

int
foreign_refuse_lazy(PyObject *object, const ForeignArray *array)
{
    if (array->element.kind == 'c' &&
        refuse_if(object, memory_state->is_conj_name, "conjugated", "resolve_conj") < 0) {
        return -1;
    }
    return refuse_if(object, memory_state->is_neg_name, "negated", "resolve_neg");
}

/* The protocols that name the producer's stream come first, and of those the faster. */
static int
read_array(PyObject *object, ForeignArray *array, bool *relayed)
{
    int found = foreign_read_table(object, array);
    if (found == 0) {
        found = foreign_read_interface(object, true, array);
    }
    if (found == 0) {
        found = foreign_read_dlpack(object, CU_STREAM_LEGACY, array);
        *relayed = found > 0;
    }
    return found == 0 ? foreign_read_interface(object, false, array) : found;
}

PyObject *
foreign_layout(PyObject *object)
{
    ForeignArray array;
    array.keep = NULL;
    array.dtype = NULL;
    bool relayed = false;
    int found = read_array(object, &array, &relayed);
    foreign_clear(&array);
    if (found <= 0) {
        return found < 0 ? NULL : Py_NewRef(Py_None);
    }
    return Py_BuildValue("NNns", PyArray_IntTupleFromIntp(array.ndim, array.shape),
                         PyArray_IntTupleFromIntp(array.ndim, array.strides), array.itemsize,
                         element_type_name(array.element));
}

int
foreign_acquire(PyObject *object, DevicePointer *pointer, ForeignArray *array)
{
    *pointer = (DevicePointer){.extent = EXTENT_UNKNOWN};
    array->keep = NULL;
    array->dtype = NULL;
    int found = read_array(object, array, &pointer->relayed);
    if (found > 0 && foreign_refuse_lazy(object, array) < 0) {
        found = -1;
    }
    if (found > 0) {
        pointer->address = array->address;
        pointer->extent = extent_of(array);
        pointer->element = array->element;
        bool in_c_order = is_packed(array, false), in_f_order = is_packed(array, true);
        pointer->has_gaps = pointer->extent > 0 && !in_c_order && !in_f_order;
        pointer->order = pointer->extent > 0 ? order_of(in_c_order, in_f_order) : 0;
        pointer->readonly = array->readonly;
        pointer->producer = array->stream;
        pointer->keep =
            pointer->relayed ? PyTuple_Pack(2, object, array->keep) : Py_NewRef(array->keep);
        found = pointer->keep == NULL ? -1 : found;
    }
    return found;
}

int
foreign_pointer(PyObject *object, DevicePointer *pointer)
{
    ForeignArray array;
    int found = foreign_acquire(object, pointer, &array);
    foreign_clear(&array);
    return found;
}

int
foreign_locate(CUdeviceptr address, Context *context, CUcontext *other)
{
    CUpointer_attribute questions[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_CONTEXT};
    unsigned type = 0, is_managed = 0;
    int device = 0;
    CUcontext owner = NULL;
    void *answers[] = {&type, &is_managed, &device, (void *)&owner};
    if (CUDA_CALL_IN(context, cuPointerGetAttributes(Py_ARRAY_LENGTH(questions), questions, answers,
                                                     address)) < 0) {
        return -1;
    }
    if (type == 0) {
        return raise_misuse("another library's array is at %p, where CUDA knows of no memory",
                            (void *)(uintptr_t)address);
    }
    if (type == CU_MEMORYTYPE_DEVICE && is_managed == 0 && device != context->device) {
        return raise_misuse("another library's array is on device %d, but this operation runs on "
                            "device %d; move the array, or use a context of its device",
                            device, context->device);
    }
    /* Most libraries work in the primary context, even on memory that they were lent. */
    if ((owner == NULL || owner == context->handle) && context->origin != CONTEXT_PRIMARY &&
        device_primary_context(context->device, &owner) < 0) {
        return -1;
    }
    *other = owner == context->handle ? NULL : owner;
    return 0;
}
