/* Lists the allocations that exist: the guard needs their bounds, and the tuner their contents. */
#include "pool.h"

/* cuMemAlloc begins every allocation at a multiple of this. */
#define DRIVER_ALIGNMENT 256

static int
add_range(PyObject *ranges, CUdeviceptr address, size_t size)
{
    PyObject *pair = Py_BuildValue("Kn", (unsigned long long)address, (Py_ssize_t)size);
    int status = pair == NULL ? -1 : PyList_Append(ranges, pair);
    Py_XDECREF(pair);
    return status;
}

static int
add_live(PyObject *ranges, Resource *resource)
{
    const Allocation *allocation = (Allocation *)resource;
    return PyObject_TypeCheck(resource, memory_state->allocation_type)
               ? add_range(ranges, allocation->address, allocation->size)
               : 0;
}

/* Memory that is borrowed, or another process's, may be a part of something larger. */
static int
add_vacant(PyObject *ranges, Resource *resource)
{
    if (PyObject_TypeCheck(resource, memory_state->pool_type)) {
        const Block *block = ((Pool *)resource)->idle.newest;
        while (block != NULL && add_range(ranges, block->address, block->size) == 0) {
            block = block->older[BY_AGE];
        }
        return block == NULL ? 0 : -1;
    }
    if (!Py_IS_TYPE(resource, memory_state->allocation_type) &&
        !Py_IS_TYPE(resource, memory_state->pooled_type)) {
        return 0;
    }
    const Allocation *allocation = (Allocation *)resource;
    size_t taken = allocation->block != NULL ? allocation->block->size : allocation->size;
    size_t spare = taken - allocation->size + -taken % DRIVER_ALIGNMENT;
    return spare == 0 ? 0 : add_range(ranges, allocation->address + allocation->size, spare);
}

static PyObject *
list_ranges(int (*add)(PyObject *ranges, Resource *resource))
{
    Context *context = context_current();
    if (context == NULL) {
        return NULL;
    }
    /* Making a tuple may start a collection, which would change the context's list. */
    int was_collecting = PyGC_Disable();
    PyObject *ranges = PyList_New(0);
    for (Resource *each = context->resources; ranges != NULL && each != NULL; each = each->next) {
        if (add(ranges, each) < 0) {
            Py_CLEAR(ranges);
        }
    }
    if (was_collecting) {
        PyGC_Enable();
    }
    return ranges;
}

static PyObject *
live_allocations(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return list_ranges(add_live);
}

static PyObject *
vacant_ranges(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return list_ranges(add_vacant);
}

/* Unlike cuMemGetAddressRange, this covers all of a range that is mapped in pieces. */
static PyObject *
driver_allocation(PyObject *Py_UNUSED(module), PyObject *argument)
{
    CUdeviceptr address = PyLong_AsUnsignedLongLong(argument), start = 0;
    Context *context = PyErr_Occurred() ? NULL : context_current();
    size_t size = 0;
    CUpointer_attribute questions[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                       CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *answers[] = {&start, &size};
    if (context == NULL ||
        CUDA_CALL_IN(context, cuPointerGetAttributes(Py_ARRAY_LENGTH(questions), questions, answers,
                                                     address)) < 0) {
        return NULL;
    }
    return size == 0 ? Py_NewRef(Py_None)
                     : Py_BuildValue("Kn", (unsigned long long)start, (Py_ssize_t)size);
}

static PyMethodDef census_functions[] = {
    {"live_allocations", live_allocations, METH_NOARGS,
     "live_allocations($module, /)\n--\n\n"
     "Return the address and the size of each of culet's allocations in the current context."},
    {"vacant_ranges", vacant_ranges, METH_NOARGS,
     "vacant_ranges($module, /)\n--\n\n"
     "Return the same for the pools' idle blocks, and for what is spare after each allocation."},
    {"driver_allocation", driver_allocation, METH_O,
     "driver_allocation($module, address, /)\n--\n\n"
     "Return the start and the size of any library's allocation around an address, or None."},
    {NULL},
};

int
census_exec(PyObject *module)
{
    return PyModule_AddFunctions(module, census_functions);
}
