/* Captures that are under way, whoever began them: how to tell, and how not to spoil one.
 *
 * Another library's graph is given a user object, whose destructor tells when the graph can run no
 * more. Until then a Graph of ours holds whatever culet put into it. */
#include "internal.h"

#include <stdatomic.h>

typedef struct ForeignCapture {
    atomic_bool is_over; /* set on a thread of the driver's */
    cuuint64_t id;
    Graph *holder; /* NULL if the graph never took the user object */
    struct ForeignCapture *next;
} ForeignCapture;

static ForeignCapture *foreign_captures;

CUstreamCaptureMode
capture_relax(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    (void)cuda.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void
capture_restore(CUstreamCaptureMode mode)
{
    if (mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
        (void)cuda.cuThreadExchangeStreamCaptureMode(&mode);
    }
}

/* ---- Telling ---- */

bool
stream_is_captured(CUstream handle)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = CUDA_RESULT(cuStreamIsCapturing(handle, &status));
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
        driver_log_skip();
        return true;
    }
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static int
raise_again(void *exception)
{
    PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_DECREF(exception);
    return -1;
}

/* A signal's handler may have run inside the probe, and what that raised belongs to the program. */
static void
pass_on_unless_the_probes_own(void)
{
    if (PyErr_ExceptionMatches(PyExc_RuntimeError) || PyErr_ExceptionMatches(PyExc_MemoryError) ||
        PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
        return;
    }
    SavedError raised = error_save();
    PyErr_NormalizeException(&raised.type, &raised.value, &raised.traceback);
    if (Py_AddPendingCall(raise_again, raised.value) < 0) {
        Py_DECREF(raised.value);
    }
    Py_DECREF(raised.type);
    Py_XDECREF(raised.traceback);
}

bool
a_library_is_capturing(bool if_it_cannot_tell)
{
    if (driver_state->capture_probe == NULL) {
        return false;
    }
    SavedError saved = error_save();
    PyObject *answer = PyObject_CallNoArgs(driver_state->capture_probe);
    bool is_capturing = answer == NULL ? if_it_cannot_tell : answer != Py_False;
    if (answer == NULL) {
        pass_on_unless_the_probes_own();
    }
    Py_XDECREF(answer);
    error_restore(saved);
    return is_capturing;
}

bool
context_is_capturing(Context *context)
{
    /* The libraries come first, since other threads may run while they are asked. */
    if (a_library_is_capturing(true) || context->captures > 0 || context->joining > 0 ||
        context->joined_capture) {
        return true;
    }
    FOR_EACH_SLOT (slot, context, ~ANY_STREAM) {
        const Stream *stream = slot->stream;
        if (stream != NULL && stream->foreign == NULL && stream_is_captured(stream->handle)) {
            return true;
        }
    }
    return false;
}

/* ---- Refusing ---- */

int
raise_uncapturable(const char *operation, bool is_foreign)
{
    return raise_misuse("%s cannot be captured in a graph, because the host takes part in it; do "
                        "it before or after %s",
                        operation,
                        is_foreign ? "the capture that another library has begun on this stream"
                                   : "the `with culet.capture()` block");
}

int
raise_captured_producer(const char *operation)
{
    return raise_misuse("%s: a graph is being captured, which a wait for the array's stream would "
                        "spoil. If the array's library is capturing, pass its current stream as "
                        "stream=; if not, share the array before the capture",
                        operation);
}

static int
refuse_on_handle(CUstream handle, const char *operation)
{
    return canonical_stream(handle) != NULL && stream_is_captured(handle)
               ? raise_uncapturable(operation, true)
               : 0;
}

int
refuse_in_capture(const Stream *stream, const char *operation)
{
    if ((stream != NULL && stream->capture != NULL) || graph_capturing() != NULL) {
        return raise_uncapturable(operation, false);
    }
    return stream == NULL ? 0 : refuse_on_handle(stream->handle, operation);
}

/* ---- Joining another library's ---- */

static void CUDA_CB
note_graph_is_gone(void *capture)
{
    atomic_store(&((ForeignCapture *)capture)->is_over, true);
}

static int
attach(ForeignCapture *self, CUgraph graph)
{
    CUuserObject object;
    if (CUDA_CALL(cuUserObjectCreate(&object, self, note_graph_is_gone, 1,
                                     CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)) < 0) {
        atomic_store(&self->is_over, true);
        return -1;
    }
    if (CUDA_CALL(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE)) < 0) {
        (void)CUDA_RESULT(cuUserObjectRelease(object, 1));
        return -1;
    }
    return 0;
}

static Graph *
new_holder(Context *context, cuuint64_t id, CUgraph graph)
{
    Graph *holder = graph_new_holder(context);
    ForeignCapture *self = holder == NULL ? NULL : calloc(1, sizeof(ForeignCapture));
    if (self == NULL) {
        Py_XDECREF(holder);
        return holder == NULL ? NULL : (Graph *)PyErr_NoMemory();
    }
    atomic_init(&self->is_over, false);
    self->id = id;
    self->next = foreign_captures;
    foreign_captures = self;
    if (attach(self, graph) < 0) {
        Py_DECREF(holder);
        return NULL;
    }
    self->holder = holder;
    return holder;
}

static int
find_holder(Context *context, CUstream handle, Graph **holder)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    CUgraph graph = NULL;
    if (CUDA_CALL(cuStreamGetCaptureInfo(handle, &status, &id, &graph, NULL, NULL)) < 0) {
        return -1;
    }
    if (status == CU_STREAM_CAPTURE_STATUS_NONE) {
        return 0;
    }
    if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
        return driver_raise("cuStreamGetCaptureInfo", CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                            "Another library is capturing this stream, and must end that first.");
    }
    for (ForeignCapture *each = foreign_captures; each != NULL; each = each->next) {
        if (each->id == id && each->holder != NULL &&
            ((Resource *)each->holder)->context == context) {
            *holder = each->holder;
            return 0;
        }
    }
    *holder = new_holder(context, id, graph);
    return *holder == NULL ? -1 : 0;
}

int
foreign_capture_of(Context *context, CUstream handle, Graph **graph)
{
    *graph = NULL;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = CUDA_RESULT(cuStreamIsCapturing(handle, &status));
    if (result == CUDA_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_NONE) {
        return 0;
    }
    return context_enter(context) < 0 ? -1 : context_leave(find_holder(context, handle, graph));
}

/* Dropping a holder can run any code, so each search starts afresh. */
void
foreign_captures_collect(void)
{
    for (ForeignCapture **link = &foreign_captures; *link != NULL;) {
        ForeignCapture *each = *link;
        if (!atomic_load(&each->is_over)) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        Py_XDECREF(each->holder);
        free(each);
        link = &foreign_captures;
    }
}

/* ---- For Python ---- */

static PyObject *
refuse_function(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *operation;
    PyObject *stream = Py_None;
    if (!PyArg_ParseTuple(args, "s|O:refuse_in_capture", &operation, &stream)) {
        return NULL;
    }
    if (PyObject_TypeCheck(stream, driver_state->stream_type)) {
        return none_or_error(resource_check((Resource *)stream) < 0
                                 ? -1
                                 : refuse_in_capture((Stream *)stream, operation));
    }
    CUstream handle = NULL;
    if (refuse_in_capture(NULL, operation) < 0 ||
        (stream != Py_None && stream_read_handle(stream, &handle) < 0)) {
        return NULL;
    }
    const Stream *current = stream == Py_None ? stream_innermost() : NULL;
    return none_or_error(refuse_on_handle(current == NULL ? handle : current->handle, operation));
}

static PyObject *
set_capture_probe(PyObject *Py_UNUSED(module), PyObject *probe)
{
    Py_XSETREF(driver_state->capture_probe, Py_NewRef(probe));
    Py_RETURN_NONE;
}

static PyMethodDef capture_functions[] = {
    {"refuse_in_capture", refuse_function, METH_VARARGS,
     "refuse_in_capture($module, operation, stream=None, /)\n--\n\n"
     "Raise LogicError, naming `operation`, if this thread or the stream is capturing a graph."},
    {"set_capture_probe", set_capture_probe, METH_O,
     "set_capture_probe($module, probe, /)\n--\n\n"
     "Have `probe()` asked whether another library is capturing, before culet would spoil that."},
    {NULL},
};

int
capture_exec(PyObject *module)
{
    return PyModule_AddFunctions(module, capture_functions);
}
