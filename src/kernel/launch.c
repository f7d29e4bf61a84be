/* Calling a Function: from Python's arguments to the driver's launch.
 *
 * The GIL is held throughout, since getting it back from a busy thread costs a hundred launches.
 * The usual path is inlined into one function, because the driver's call is long enough to make
 * the return from each open frame dear. */
#include "internal.h"

CUlaunchConfig
launch_config(const LaunchShape *shape, CUstream stream,
              CUlaunchAttribute attributes[MOST_LAUNCH_ATTRIBUTES])
{
    unsigned count = 0;
    if (shape->cooperative) {
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    }
    if (shape->cluster[0] != 0) {
        attributes[count++] = (CUlaunchAttribute){
            .id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
            .value.clusterDim = {shape->cluster[0], shape->cluster[1], shape->cluster[2]},
        };
    }
    return (CUlaunchConfig){
        shape->grid[0],  shape->grid[1], shape->grid[2], shape->block[0], shape->block[1],
        shape->block[2], shape->shared,  stream,         attributes,      count};
}

static inline Py_ALWAYS_INLINE int
queue_kernel(const Function *function, const LaunchShape *shape, const Stream *stream,
             void *parameters, size_t size)
{
    void *buffer[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, parameters, CU_LAUNCH_PARAM_BUFFER_SIZE,
                      &size, CU_LAUNCH_PARAM_END};
    void **extra = size == 0 ? NULL : buffer;
    CUlaunchAttribute attributes[MOST_LAUNCH_ATTRIBUTES];
    CUlaunchConfig config = launch_config(shape, stream->handle, attributes);
    /* Before CUDA 12.3 a graph cannot hold an overlap, and another library may be capturing. */
    if (function->overlaps && stream->capture == NULL && stream->foreign == NULL) {
        CUlaunchAttribute *overlap = &attributes[config.numAttrs++];
        overlap->id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        overlap->value.programmaticStreamSerializationAllowed = 1;
    }
    return CUDA_CALL(cuLaunchKernelEx(&config, function->handle, NULL, extra));
}

static inline Py_ALWAYS_INLINE int
launch(Function *function, const LaunchShape *shape, Stream *stream, void *parameters, size_t size)
{
    if (function_enter(function) < 0) {
        return -1;
    }
    if (stream_use(stream, &function->module->resource) < 0 ||
        queue_kernel(function, shape, stream, parameters, size) < 0) {
        bool is_anothers = PyErr_ExceptionMatches(driver_state->fault_error); /* it came before */
        return context_leave(is_anothers ? -1
                                         : error_add_prefix("launching %U(): ", function->name));
    }
    if (driver_synchronous && stream->capture == NULL && stream_wait(stream) < 0) {
        return context_leave(error_add_prefix("running %U(): ", function->name));
    }
    return context_leave(0);
}

int
launch_packed(Function *function, const LaunchShape *shape, Stream *stream, void *parameters,
              size_t size)
{
    return launch(function, shape, stream, parameters, size);
}

/* ---- A checked call ---- */

typedef struct {
    Function *function;
    Plan *plan; /* NULL if nothing is known of the parameters */
    PyObject *const *arguments;
    Py_ssize_t count;
    PyObject *options[KEYWORD_COUNT]; /* borrowed; NULL where absent or None */
    double seconds;                   /* the kernel's time, if time_kernel asked for it */
    bool timed;
} Call;

static int
before_launch(const Packed *packed, Stream *stream, bool blocking)
{
    for (Py_ssize_t index = 0; index < packed->pointer_count; index++) {
        const PackedPointer *each = &packed->pointers[index];
        if (pointer_before_use(&each->pointer, stream) < 0 ||
            (each->handler != NULL &&
             handler_before_launch(each->handler, stream, &each->pointer, blocking) < 0)) {
            return -1;
        }
    }
    return 0;
}

/* `status` is the launch's. Even after a failure the kernel may be queued, since Ctrl-C can end a
 * wait for it; so every pointer is made safe, and before any download is waited for. */
static int
after_launch(const Packed *packed, Stream *stream, bool blocking, int status)
{
    for (Py_ssize_t index = 0; index < packed->pointer_count; index++) {
        status = pointer_after_attempt(&packed->pointers[index].pointer, stream, status);
    }
    for (Py_ssize_t index = 0; status == 0 && index < packed->pointer_count; index++) {
        const PackedPointer *each = &packed->pointers[index];
        if (each->handler != NULL) {
            status = handler_after_launch(each->handler, stream, &each->pointer, blocking);
        }
    }
    return status;
}

static int
launch_and_time(Call *call, const LaunchShape *shape, Stream *stream, const Packed *packed)
{
    if (!call->timed) {
        return launch_packed(call->function, shape, stream, packed->bytes, packed->size);
    }
    if (refuse_in_capture(stream, "time_kernel=True") < 0 || stream_wait(stream) < 0) {
        return -1;
    }
    int64_t began = os_microseconds();
    int status = stream_wait_if(
        stream, true, launch_packed(call->function, shape, stream, packed->bytes, packed->size));
    call->seconds = (double)(os_microseconds() - began) / 1e6;
    return status;
}

static int
launch_in_order(Call *call, const LaunchShape *shape, Stream *stream, const Packed *packed)
{
    bool blocking = call->options[KEYWORD_STREAM] == NULL && stream->capture == NULL;
    if (before_launch(packed, stream, blocking) < 0) {
        return -1;
    }
    return after_launch(packed, stream, blocking, launch_and_time(call, shape, stream, packed));
}

/* With no `shape`, as for an empty grid, the arguments are only checked. */
Py_NO_INLINE static int
run_unsettled(Call *call, Plan *plan, const LaunchShape *shape, Stream *stream)
{
    Packed packed;
    int status =
        pack_arguments(&packed, call->function, plan, stream, call->arguments, call->count);
    if (status == 0 && shape != NULL) {
        status = launch_in_order(call, shape, stream, &packed);
    }
    packed_release(&packed);
    return status;
}

/* Whether the GIL will be held until the launch returns, so that no argument can be freed. */
static inline bool
never_waits(const Call *call, const Stream *stream)
{
    return !call->timed && !driver_synchronous &&
           stream_knows(stream, &call->function->module->resource);
}

static inline Py_ALWAYS_INLINE int
run_on_stream(Call *call, Plan *plan, Stream *stream)
{
    LaunchShape shape;
    int has_work =
        shape_from_options(&shape, call->function, stream_context(stream), call->options);
    if (has_work < 0) {
        return -1;
    }
    _Alignas(16) char bytes[STACK_PARAMETER_BYTES];
    if (has_work && never_waits(call, stream) &&
        pack_settled(bytes, plan, stream, call->arguments, call->count)) {
        return launch(call->function, &shape, stream, bytes, plan->size);
    }
    return run_unsettled(call, plan, has_work ? &shape : NULL, stream);
}

static inline Py_ALWAYS_INLINE int
run_with_plan(Call *call, Plan *plan)
{
    Context *context = function_context(call->function);
    Stream *stream =
        context == NULL ? NULL : stream_acquire(call->options[KEYWORD_STREAM], context);
    if (stream == NULL) {
        return error_add_prefix("%U(): ", call->function->name);
    }
    int status = run_on_stream(call, plan, stream);
    stream_release(stream);
    return status;
}

static inline Py_ALWAYS_INLINE PyObject *
run_call(Call *call)
{
    Plan *plan = call->plan;
    if (plan != NULL) {
        plan->references++;
    } else {
        plan = plan_guess(call->arguments, call->count);
    }
    int status = plan == NULL ? -1 : run_with_plan(call, plan);
    plan_release(plan);
    if (status < 0) {
        return NULL;
    }
    return call->timed ? PyFloat_FromDouble(call->seconds) : Py_NewRef(Py_None);
}

static PyObject *
unless_none(PyObject *option)
{
    return option == Py_None ? NULL : option;
}

/* Names written in a call are interned, so comparing pointers nearly always finds them. */
static int
keyword_index(PyObject *name)
{
    for (int index = 0; index < KEYWORD_COUNT; index++) {
        if (name == kernel_state->keywords[index]) {
            return index;
        }
    }
    for (int index = 0; index < KEYWORD_COUNT; index++) {
        if (PyUnicode_Compare(name, kernel_state->keywords[index]) == 0) {
            return index;
        }
    }
    return -1;
}

PyObject *
function_call(PyObject *object, PyObject *const *args, size_t nargsf, PyObject *kwnames)
{
    Function *self = (Function *)object;
    Call call = {.function = self,
                 .plan = self->signature,
                 .arguments = args,
                 .count = PyVectorcall_NARGS(nargsf)};
    for (Py_ssize_t index = 0; kwnames != NULL && index < PyTuple_GET_SIZE(kwnames); index++) {
        PyObject *name = PyTuple_GET_ITEM(kwnames, index);
        int keyword = keyword_index(name);
        if (keyword < 0) {
            return PyErr_Format(
                PyExc_TypeError,
                "%U() got the keyword %R; a kernel's arguments go by position, and its keywords "
                "are block, grid, threads, stream, shared, cluster, cooperative and time_kernel",
                self->name, name);
        }
        call.options[keyword] = unless_none(args[call.count + index]);
    }
    int timed = call.options[KEYWORD_TIME_KERNEL] == NULL
                    ? 0
                    : PyObject_IsTrue(call.options[KEYWORD_TIME_KERNEL]);
    call.timed = timed > 0;
    return timed < 0 ? NULL : run_call(&call);
}

/* `leading` arguments come before the kernel's own: the grid, the block, and perhaps the stream. */
static PyObject *
call_prepared(Function *self, Py_ssize_t leading, PyObject *const *args, Py_ssize_t count,
              PyObject *kwnames)
{
    static const LaunchKeyword order[] = {KEYWORD_GRID, KEYWORD_BLOCK, KEYWORD_STREAM};
    if (self->prepared == NULL) {
        raise_misuse("%U(): call prepare() before a prepared call", self->name);
        return NULL;
    }
    Py_ssize_t keywords = kwnames == NULL ? 0 : PyTuple_GET_SIZE(kwnames);
    if (count < leading || keywords > 1 ||
        (keywords == 1 &&
         PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(kwnames, 0), "shared_size") != 0)) {
        return PyErr_Format(PyExc_TypeError,
                            "%U(): this prepared call takes (grid, block, %s*args, shared_size=0)",
                            self->name, leading == 3 ? "stream, " : "");
    }
    Call call = {.function = self,
                 .plan = self->prepared,
                 .arguments = args + leading,
                 .count = count - leading};
    for (Py_ssize_t index = 0; index < leading; index++) {
        call.options[order[index]] = unless_none(args[index]);
    }
    call.options[KEYWORD_SHARED] = keywords == 0 ? NULL : unless_none(args[count]);
    return run_call(&call);
}

PyObject *
function_prepared_call(Function *self, PyObject *const *args, Py_ssize_t count, PyObject *kwnames)
{
    return call_prepared(self, 2, args, count, kwnames);
}

PyObject *
function_prepared_async_call(Function *self, PyObject *const *args, Py_ssize_t count,
                             PyObject *kwnames)
{
    return call_prepared(self, 3, args, count, kwnames);
}
