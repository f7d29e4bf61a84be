/* Copying arrays: to the device, from it, and on it. What has no gaps needs no kernel. */
#include "internal.h"

/* A kernel holds whole elements in registers, so the time to compile it grows with their size.
 * Larger records are copied as an axis of words, and larger scalars are uploaded, except in a
 * capture, which cannot wait for that. */
#define LARGEST_WHOLE_RECORD 64
#define LARGEST_SCALAR 256

/* Whether its elements fill a range of memory, with `axes` in some order and no stride negative. */
static bool
is_dense(const Array *self, int *axes)
{
    Layout layout;
    array_get_layout(self, &layout);
    layout_sort_axes(&layout, axes);
    return self->size == 0 || layout_is_contiguous(&layout, array_itemsize(self), axes);
}

static int
acquire_pointer(Array *self, Work *work, DevicePointer *pointer)
{
    return array_use(self, work) < 0 ? -1 : pointer_acquire((PyObject *)self, pointer);
}

/* ---- Between host and device ---- */

/* A view of a host array whose C order is the order of a dense array's memory. */
static PyArrayObject *
in_memory_order(PyArrayObject *host, const Array *self, const int *axes)
{
    if (self->c_contiguous) {
        return (PyArrayObject *)Py_NewRef(host);
    }
    npy_intp permutation[MAX_DIMS];
    for (int rank = 0; rank < self->ndim; rank++) {
        permutation[rank] = axes[rank];
    }
    return (PyArrayObject *)PyArray_Transpose(host, &(PyArray_Dims){permutation, self->ndim});
}

static int
copy_bytes(Array *self, PyArrayObject *host, bool to_host, Work *work)
{
    HostBuffer buffer;
    DevicePointer pointer;
    if (host_buffer_acquire((PyObject *)host, to_host, work->operation, &buffer) < 0) {
        return -1;
    }
    int status = acquire_pointer(self, work, &pointer);
    if (status == 0) {
        status = to_host ? copy_to_host(work, &buffer, &pointer)
                         : copy_to_device(work, &pointer, &buffer);
        pointer_release(&pointer);
    }
    host_buffer_release(&buffer);
    return status;
}

/* The same for a host array with gaps: 1 if it was queued, or 0 if the host must pack it. */
static int
copy_rows(Array *self, PyArrayObject *host, bool to_host, Work *work)
{
    DevicePointer pointer;
    if (acquire_pointer(self, work, &pointer) < 0) {
        return -1;
    }
    int queued = copy_strided(work, &pointer, host, to_host ? ACCESS_READ : ACCESS_WRITE);
    pointer_release(&pointer);
    return queued;
}

/* The host array in C order and a given dtype: itself, if it is so already. */
static PyArrayObject *
packed_as(PyArrayObject *host, PyArray_Descr *dtype)
{
    if (PyArray_IS_C_CONTIGUOUS(host) && PyArray_DESCR(host) == dtype) {
        return (PyArrayObject *)Py_NewRef(host);
    }
    return (PyArrayObject *)PyArray_FromArray(host, (PyArray_Descr *)Py_NewRef(dtype),
                                              NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_FORCECAST);
}

/* Queued work may still write page-locked memory, so the host reads that only in the copy's turn.
 */
static int
upload_packed(Array *self, PyArrayObject *host, Work *work)
{
    bool is_ready =
        PyArray_IS_C_CONTIGUOUS(host) && PyArray_EquivTypes(PyArray_DESCR(host), self->dtype);
    int must_wait = is_ready ? 0 : host_array_is_locked(host, work_context(work));
    if (must_wait < 0 || (must_wait && work_wait(work) < 0)) {
        return -1;
    }
    PyArrayObject *packed = packed_as(host, self->dtype);
    int status = packed == NULL ? -1 : copy_bytes(self, packed, false, work);
    Py_XDECREF(packed);
    return status;
}

static bool
differs_only_by_gaps(PyArrayObject *host, const Array *self)
{
    return !PyArray_IS_C_CONTIGUOUS(host) && PyArray_EquivTypes(PyArray_DESCR(host), self->dtype);
}

static int
upload_dense(Array *self, PyArrayObject *host, const int *axes, Work *work)
{
    PyArrayObject *ordered = in_memory_order(host, self, axes);
    if (ordered == NULL) {
        return -1;
    }
    int queued = differs_only_by_gaps(ordered, self) ? copy_rows(self, ordered, false, work) : 0;
    int status = queued == 0 ? upload_packed(self, ordered, work) : Py_MIN(queued, 0);
    Py_DECREF(ordered);
    return status;
}

Array *
array_from_host(PyArrayObject *host, PyArray_Descr *dtype, PyObject *allocator, Work *work)
{
    Layout layout;
    layout.ndim = PyArray_NDIM(host);
    for (int axis = 0; axis < layout.ndim; axis++) {
        layout.shape[axis] = PyArray_DIM(host, axis);
        layout.strides[axis] = PyArray_STRIDE(host, axis);
    }
    int axes[MAX_DIMS];
    layout_sort_axes(&layout, axes);
    layout_close_gaps(&layout, PyDataType_ELSIZE(dtype), axes);
    Array *self = array_new_for(work, NULL, dtype, &layout, allocator);
    if (self != NULL && upload_dense(self, host, axes, work) < 0) {
        Py_CLEAR(self);
    }
    return self;
}

int
array_upload(Array *self, PyArrayObject *host, Work *work)
{
    if (array_check_writable(self) < 0) {
        return -1;
    }
    int axes[MAX_DIMS];
    if (array_has_shape(self, PyArray_NDIM(host), PyArray_DIMS(host)) && is_dense(self, axes)) {
        return upload_dense(self, host, axes, work);
    }
    Array *packed = array_from_host(host, self->dtype, NULL, work);
    int status = packed == NULL ? -1 : array_assign(self, (PyObject *)packed, work);
    Py_XDECREF(packed);
    return status;
}

static PyArrayObject *
host_array_like(const Array *self)
{
    return (PyArrayObject *)PyArray_NewFromDescr(
        &PyArray_Type, (PyArray_Descr *)Py_NewRef(self->dtype), self->ndim, self->shape,
        self->c_contiguous ? NULL : self->strides, NULL, 0, NULL);
}

static int
download_and_unpack(Array *self, PyArrayObject *host, Work *work)
{
    if (work_refuse_capture(work, work->operation) < 0) {
        return -1;
    }
    PyObject *copy = array_download(self, NULL, work); /* to pageable memory, so it waits */
    int status = copy == NULL ? -1 : PyArray_CopyInto(host, (PyArrayObject *)copy);
    Py_XDECREF(copy);
    return status;
}

static int
download_dense(Array *self, PyArrayObject *host, const int *axes, Work *work)
{
    PyArrayObject *ordered = in_memory_order(host, self, axes);
    if (ordered == NULL) {
        return -1;
    }
    int status;
    if (PyArray_IS_C_CONTIGUOUS(ordered) && PyArray_EquivTypes(PyArray_DESCR(host), self->dtype)) {
        status = copy_bytes(self, ordered, true, work);
    } else {
        int queued = differs_only_by_gaps(ordered, self) ? copy_rows(self, ordered, true, work) : 0;
        status = queued == 0 ? download_and_unpack(self, host, work) : Py_MIN(queued, 0);
    }
    Py_DECREF(ordered);
    return status;
}

PyObject *
array_download(Array *self, PyArrayObject *host, Work *work)
{
    int axes[MAX_DIMS];
    if (!is_dense(self, axes)) {
        char order = host == NULL ? 'K' : PyArray_ISFORTRAN(host) ? 'F' : 'C';
        Array *packed = array_scratch_copy(self, order, work);
        PyObject *result = packed == NULL ? NULL : array_download(packed, host, work);
        Py_XDECREF(packed);
        return result;
    }
    host = host == NULL ? host_array_like(self) : (PyArrayObject *)Py_NewRef(host);
    if (host != NULL && download_dense(self, host, axes, work) < 0) {
        Py_CLEAR(host);
    }
    return (PyObject *)host;
}

/* ---- On the device ---- */

static int
assign_by_kernel(Array *target, PyObject *source, Work *work)
{
    if (require_registration() < 0) {
        return -1;
    }
    PyObject *result = elementwise_call(array_state->assign, &source, 1, (PyObject *)target,
                                        work_stream_argument(work), NULL);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

/* A view with a last axis of the widest words that make up an element. */
static Array *
view_as_words(Array *self)
{
    Py_ssize_t size = array_itemsize(self);
    int type = size % 8 == 0   ? NPY_UINT64
               : size % 4 == 0 ? NPY_UINT32
               : size % 2 == 0 ? NPY_UINT16
                               : NPY_UINT8;
    PyArray_Descr *word = PyArray_DescrFromType(type);
    if (word == NULL) {
        return NULL;
    }
    Layout layout;
    array_get_layout(self, &layout);
    layout.shape[layout.ndim] = size / PyDataType_ELSIZE(word);
    layout.strides[layout.ndim++] = PyDataType_ELSIZE(word);
    Array *view = array_snapshot_as(self, word, &layout);
    Py_DECREF(word);
    return view;
}

static bool
should_assign_words(const Array *target, const Array *source)
{
    return array_itemsize(target) > LARGEST_WHOLE_RECORD &&
           Py_MAX(target->ndim, source->ndim) < MAX_DIMS &&
           PyArray_EquivTypes(target->dtype, source->dtype);
}

static int
assign_words(Array *target, Array *source, Work *work)
{
    Array *to = view_as_words(target);
    Array *from = to == NULL ? NULL : view_as_words(source);
    int status = from == NULL ? -1 : assign_by_kernel(to, (PyObject *)from, work);
    Py_XDECREF(from);
    Py_XDECREF(to);
    return status;
}

static int
upload_and_wait(Array *target, PyArrayObject *host, Work *outer, const char *operation)
{
    Work work;
    return work_begin(&work, operation, work_stream_argument(outer), NULL, true) < 0
               ? -1
               : work_end(&work, array_upload(target, host, &work));
}

/* Clears the exception if it says that this machine has no compiler. */
static bool
forgive_lack_of_compiler(void)
{
    SavedError saved = error_save();
    bool lacks = saved.value != NULL && PyObject_HasAttrString(saved.value, "_lacks_compiler");
    error_restore(saved);
    if (lacks) {
        PyErr_Clear();
    }
    return lacks;
}

static int
reorder_on_host(Array *target, Array *source, Work *outer)
{
    const char *operation = "reordering an array with no compiler";
    PyObject *message = PyUnicode_FromString(
        "no CUDA compiler can be used, so this array is reordered on the host, which is slow; "
        "keep its order, as copy(\"K\") does");
    int status = message == NULL ? -1 : warn_at_users_line(PyExc_RuntimeWarning, message);
    Py_XDECREF(message);
    Work work;
    if (status < 0 || work_begin(&work, operation, work_stream_argument(outer), NULL, true) < 0) {
        return -1;
    }
    PyObject *host = array_download(source, NULL, &work);
    status = work_end(&work, host == NULL ? -1 : 0);
    if (status == 0) {
        status = upload_and_wait(target, (PyArrayObject *)host, outer, operation);
    }
    Py_XDECREF(host);
    return status;
}

static bool
have_one_shape_and_dtype(const Array *first, const Array *second)
{
    return array_has_shape(first, second->ndim, second->shape) &&
           PyArray_EquivTypes(first->dtype, second->dtype);
}

static bool
have_one_layout(const Array *first, const Array *second)
{
    bool same = have_one_shape_and_dtype(first, second);
    for (int axis = 0; same && axis < first->ndim; axis++) {
        same = first->shape[axis] == 1 || first->strides[axis] == second->strides[axis];
    }
    return same;
}

static int
copy_dense(Array *target, Array *source, Work *work)
{
    DevicePointer to, from;
    if (acquire_pointer(target, work, &to) < 0) {
        return -1;
    }
    int status = acquire_pointer(source, work, &from);
    if (status == 0) {
        status = copy_on_device(work, &to, &from, source->view.extent);
        pointer_release(&from);
    }
    pointer_release(&to);
    return status;
}

static int
assign_array(Array *target, Array *source, Work *work)
{
    int axes[MAX_DIMS];
    if (source->ndim > target->ndim && source->shape[0] == 1) {
        PyObject *zero = PyLong_FromLong(0);
        PyObject *inner = zero == NULL ? NULL : array_subscript((PyObject *)source, zero);
        int status = inner == NULL ? -1 : assign_array(target, (Array *)inner, work);
        Py_XDECREF(inner);
        Py_XDECREF(zero);
        return status;
    }
    if (have_one_layout(target, source)) {
        if (target->view.address == source->view.address) {
            /* The last step of `a[1:] += 1`; or the source was freed, and its memory reused. */
            return array_use(source, work) < 0 ? -1 : array_use(target, work);
        }
        if (is_dense(target, axes) && !arrays_overlap(target, source)) {
            return copy_dense(target, source, work);
        }
    }
    int status = should_assign_words(target, source)
                     ? assign_words(target, source, work)
                     : assign_by_kernel(target, (PyObject *)source, work);
    if (status < 0 && work->capture == NULL && have_one_shape_and_dtype(target, source) &&
        is_dense(target, axes) && is_dense(source, axes) && forgive_lack_of_compiler()) {
        return reorder_on_host(target, source, work);
    }
    return status;
}

/* The width of the pattern, up to 4 bytes, with which a memset could write a value; or 0. */
static size_t
find_pattern(const Array *target, const char *value)
{
    size_t size = (size_t)array_itemsize(target);
    for (size_t width = 4; width > 0; width /= 2) {
        if ((size | target->view.address) % width == 0 &&
            memcmp(value, value + width, size - width) == 0) {
            return width;
        }
    }
    return 0;
}

/* The rest of a pointer's memory, from `offset` on. It borrows the pointer's hold. */
static DevicePointer
advanced(DevicePointer pointer, size_t offset)
{
    pointer.address += offset;
    pointer.extent -= offset;
    return pointer;
}

/* Fills a dense array with no kernel: memsets write one element, and each copy doubles them. */
static int
fill_by_doubling(Array *target, const char *value, Work *work)
{
    DevicePointer start;
    if (acquire_pointer(target, work, &start) < 0) {
        return -1;
    }
    size_t size = (size_t)array_itemsize(target), total = target->view.extent, done = 0;
    size_t width = (size | start.address) % sizeof(uint32_t) == 0 ? sizeof(uint32_t) : 1;
    int status = 0;
    for (; status == 0 && done < Py_MIN(size, total); done += width) {
        uint32_t word = 0;
        memcpy(&word, value + done, width);
        DevicePointer rest = advanced(start, done);
        status = fill_on_device(work, &rest, word, width, 1);
    }
    for (; status == 0 && done < total; done *= 2) {
        DevicePointer rest = advanced(start, done);
        status = copy_on_device(work, &rest, &start, Py_MIN(done, total - done));
    }
    pointer_release(&start);
    return status;
}

static int
assign_scalar(Array *target, PyArrayObject *scalar, Work *work)
{
    int axes[MAX_DIMS];
    size_t width = is_dense(target, axes) ? find_pattern(target, PyArray_BYTES(scalar)) : 0;
    if (width == 0 && array_itemsize(target) > LARGEST_SCALAR && work->capture == NULL) {
        return upload_and_wait(target, scalar, work, "assigning a large record");
    }
    if (width == 0) {
        int status = assign_by_kernel(target, (PyObject *)scalar, work);
        return status < 0 && is_dense(target, axes) && forgive_lack_of_compiler()
                   ? fill_by_doubling(target, PyArray_BYTES(scalar), work)
                   : status;
    }
    uint32_t pattern = 0;
    memcpy(&pattern, PyArray_BYTES(scalar), width);
    DevicePointer pointer;
    if (acquire_pointer(target, work, &pointer) < 0) {
        return -1;
    }
    int status = fill_on_device(work, &pointer, pattern, width, target->view.extent / width);
    pointer_release(&pointer);
    return status;
}

int
array_assign(Array *target, PyObject *source, Work *work)
{
    if (array_check_writable(target) < 0) {
        return -1;
    }
    if (is_array(source)) {
        return assign_array(target, (Array *)source, work);
    }
    PyArrayObject *host = (PyArrayObject *)PyArray_FromAny(
        source, (PyArray_Descr *)Py_NewRef(target->dtype), 0, 0, NPY_ARRAY_FORCECAST, NULL);
    if (host == NULL) {
        return -1;
    }
    int status = PyArray_NDIM(host) == 0
                     ? assign_scalar(target, host, work)
                     : upload_and_wait(target, host, work, "assigning a host array");
    Py_DECREF(host);
    return status;
}

static int
block_as_plain(Work *work, const Array *array)
{
    DevicePointer pointer = {.address = array->view.address,
                             .owner = (Resource *)array->view.owner};
    return array->size == 0 ? 0 : work_block_as_plain(work, &pointer);
}

int
array_set(Array *target, PyObject *source, PyObject *stream, bool is_plain)
{
    Work work;
    if (work_begin(&work, "assigning to an array", stream, target->context, false) < 0) {
        return -1;
    }
    bool failed = is_plain && is_array(source) &&
                  (block_as_plain(&work, target) < 0 || block_as_plain(&work, (Array *)source) < 0);
    return work_end(&work, failed ? -1 : array_assign(target, source, &work));
}

Array *
array_scratch_copy(Array *self, char order, Work *work)
{
    Layout layout;
    array_copy_layout(self, order, array_itemsize(self), &layout);
    Array *copy = array_new_for(work, NULL, self->dtype, &layout, NULL);
    if (copy != NULL && assign_array(copy, self, work) < 0) {
        Py_CLEAR(copy);
    }
    return copy;
}
