/* Graph: work that is captured once and replayed, with all the memory that it uses. */
#include "internal.h"

struct Graph {
    Resource resource;
    CUgraphExec executable; /* NULL until a capture has succeeded */
    uint64_t serial;        /* 0 until the capture begins */
    Stream *origin;         /* where the capture begins; NULL after its `with` block */
    PyObject *streams;      /* list of the pinned streams under capture, else NULL */
    PyObject *held;         /* dict: each pinned resource that the work uses -> is it awaited */
    PyObject *temporaries;  /* list of those that were made during the capture */
    PyObject *kept;         /* list of host buffers and other libraries' arrays */
    PyObject *shared;       /* dict, by id: (memory that a producer works on too, address) */
    FindProducer find_producer;
};

/* References to a temporary from its graph alone: `held`, `temporaries`, and the pin. */
#define REFERENCES_FROM_GRAPH 3

/* ---- What a capture collects ---- */

Graph *
graph_capturing(void)
{
    Thread *thread = thread_peek();
    return thread == NULL ? NULL : thread->capture;
}

uint64_t
graph_serial(const Graph *self)
{
    return self->serial;
}

int
graph_hold(Graph *self, Resource *resource)
{
    if (resource_check(&self->resource) < 0) {
        return -1;
    }
    Py_ssize_t count = PyDict_GET_SIZE(self->held);
    if (PyDict_SetDefault(self->held, (PyObject *)resource, Py_False) == NULL) {
        return -1;
    }
    if (PyDict_GET_SIZE(self->held) > count) {
        resource_pin(resource);
    }
    return 0;
}

int
graph_await(Graph *self, Resource *resource)
{
    return graph_hold(self, resource) < 0
               ? -1
               : PyDict_SetItem(self->held, (PyObject *)resource, Py_True);
}

int
graph_keep(Graph *self, PyObject *object)
{
    return resource_check(&self->resource) < 0 ? -1 : PyList_Append(self->kept, object);
}

int
graph_share(Graph *self, PyObject *memory, CUdeviceptr address, FindProducer find)
{
    self->find_producer = find;
    PyObject *id = resource_check(&self->resource) < 0 ? NULL : PyLong_FromVoidPtr(memory);
    PyObject *entry = id == NULL ? NULL : Py_BuildValue("(OK)", memory, address);
    int status = entry == NULL ? -1 : PyDict_SetItem(self->shared, id, entry);
    Py_XDECREF(entry);
    Py_XDECREF(id);
    return status;
}

int
graph_adopt(Graph *self, Resource *resource)
{
    return graph_hold(self, resource) < 0 ? -1
                                          : PyList_Append(self->temporaries, (PyObject *)resource);
}

/* On one stream, a temporary that nothing refers to has had its last use. Across several, that
 * use may run at the same time as the next. */
Resource *
graph_find_unused(Graph *self, bool (*fits)(const Resource *, const void *), const void *wanted)
{
    if (self->streams == NULL || PyList_GET_SIZE(self->streams) != 1) {
        return NULL;
    }
    for (Py_ssize_t index = PyList_GET_SIZE(self->temporaries); index-- > 0;) {
        Resource *each = (Resource *)PyList_GET_ITEM(self->temporaries, index);
        if (Py_REFCNT(each) == REFERENCES_FROM_GRAPH && resource_is_open(each) && !each->escaped &&
            fits(each, wanted)) {
            return (Resource *)Py_NewRef(each);
        }
    }
    return NULL;
}

Stream *
graph_find_stream(const Graph *self, CUstream handle)
{
    for (Py_ssize_t index = 0; self->streams != NULL && index < PyList_GET_SIZE(self->streams);
         index++) {
        Stream *stream = (Stream *)PyList_GET_ITEM(self->streams, index);
        if (stream->handle == handle) {
            return stream;
        }
    }
    return NULL;
}

int
graph_join(Graph *self, Stream *stream)
{
    Context *context = self->resource.context;
    if (stream->capture == self) {
        return 0;
    }
    if (stream->capture != NULL || stream_context(stream) != context || stream->handle == NULL) {
        return raise_misuse("this stream cannot be captured: it is the default stream, of another "
                            "context, or under capture already");
    }
    if (context_enter(context) < 0) {
        return -1;
    }
    StreamSlot *slot = stream_slot(stream); /* only its fence can be waited for from now on */
    int status = slot == NULL ? 0 : driver_check("cuEventRecord", slot_update_fence(context, slot));
    if (status == 0) {
        status = PyList_Append(self->streams, (PyObject *)stream);
    }
    if (status == 0) {
        resource_pin(&stream->resource);
        stream->capture = self;
    }
    return context_leave(status);
}

/* ---- Lifetime ---- */

static void
leave_streams(Graph *self, Context *context)
{
    PyObject *streams = self->streams;
    self->streams = NULL;
    context->captures--;
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(streams); index++) {
        Stream *stream = (Stream *)PyList_GET_ITEM(streams, index);
        stream->capture = NULL;
        resource_unpin(&stream->resource);
    }
    Py_DECREF(streams);
}

/* Ends the capture, with its context entered, and instantiates what it recorded if `wanted`. */
static CUresult
end_capture(Graph *self, bool wanted)
{
    CUgraph recorded = NULL;
    CUresult result = CUDA_RESULT(cuStreamEndCapture(self->origin->handle, &recorded));
    leave_streams(self, self->resource.context);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    if (wanted) {
        CUgraphExec executable = NULL;
        RECLAIMING(result,
                   CUDA_RESULT_NOGIL(cuGraphInstantiateWithFlags(&executable, recorded, 0)));
        self->executable = result == CUDA_SUCCESS ? executable : NULL;
    }
    (void)CUDA_RESULT(cuGraphDestroy(recorded));
    return result;
}

static CUresult
graph_release(Resource *resource)
{
    Graph *self = (Graph *)resource;
    if (self->streams != NULL) {
        (void)end_capture(self, false);
    }
    CUresult result = CUDA_SUCCESS;
    if (self->executable != NULL) {
        result = CUDA_RESULT(cuGraphExecDestroy(self->executable));
    }
    PyObject *each;
    for (Py_ssize_t position = 0; PyDict_Next(self->held, &position, &each, NULL);) {
        resource_unpin((Resource *)each);
    }
    Py_CLEAR(self->held);
    Py_CLEAR(self->temporaries);
    Py_CLEAR(self->kept);
    Py_CLEAR(self->shared);
    return result;
}

static const ResourceKind graph_kind = {"graph", "freed", graph_release, NULL, false};

Graph *
graph_new_holder(Context *context)
{
    Graph *self = (Graph *)PyType_GenericAlloc(driver_state->graph_type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->held = PyDict_New();
    self->temporaries = self->held == NULL ? NULL : PyList_New(0);
    self->kept = self->temporaries == NULL ? NULL : PyList_New(0);
    self->shared = self->kept == NULL ? NULL : PyDict_New();
    if (self->shared == NULL || context_check(context) < 0) {
        Py_DECREF(self);
        return NULL;
    }
    resource_open(&self->resource, context, &graph_kind);
    return self;
}

static PyObject *
graph_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *kwargs)
{
    static char *keywords[] = {"stream", NULL};
    Stream *origin;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O!:Graph", keywords, driver_state->stream_type,
                                     &origin) ||
        resource_check(&origin->resource) < 0) {
        return NULL;
    }
    resource_pin(&origin->resource); /* and so its context, whatever the collector runs */
    Graph *self = graph_new_holder(stream_context(origin));
    if (self != NULL) {
        self->origin = (Stream *)Py_NewRef(origin);
    }
    resource_unpin(&origin->resource);
    return (PyObject *)self;
}

static void
graph_dealloc(Graph *self)
{
    if (Py_IsFinalizing()) { /* nothing is released any more, so streams may still point to it */
        return;
    }
    resource_finish(&self->resource);
    Py_XDECREF(self->origin);
    Py_XDECREF(self->held);
    Py_XDECREF(self->temporaries);
    Py_XDECREF(self->kept);
    Py_XDECREF(self->shared);
    object_free(self);
}

/* ---- Methods ---- */

/* The capture is relaxed, so that allocating and loading a kernel stay legal during it. What must
 * not happen is refused by culet before the driver sees it, which leaves the capture intact. */
static int
begin_capture(Graph *self, Context *context)
{
    static uint64_t captures_begun;
    self->streams = PyList_New(0);
    if (self->streams == NULL) {
        return -1;
    }
    self->serial = ++captures_begun;
    context->captures++; /* first, so that no further wait for the whole context begins */
    Stream *origin = self->origin;
    if (wait_for_synchronizers(context) < 0 || graph_join(self, origin) < 0 ||
        CUDA_CALL(cuStreamBeginCapture(origin->handle, CU_STREAM_CAPTURE_MODE_RELAXED)) < 0) {
        leave_streams(self, context);
        return -1;
    }
    if (stream_begin_using(origin) < 0) {
        (void)end_capture(self, false);
        return -1;
    }
    return 0;
}

static PyObject *
graph_enter(Graph *self, PyObject *Py_UNUSED(unused))
{
    Thread *thread = thread_get();
    if (thread == NULL || resource_check(&self->resource) < 0) {
        return NULL;
    }
    if (thread->capture != NULL || self->serial != 0) {
        raise_misuse(self->serial != 0
                         ? "a graph is captured once; call culet.capture() for another"
                         : "captures cannot be nested");
        return NULL;
    }
    Context *context = self->resource.context;
    if (context_enter(context) < 0 || context_leave(begin_capture(self, context)) < 0) {
        return NULL;
    }
    thread->capture = (Graph *)Py_NewRef(self);
    return Py_NewRef(self);
}

static PyObject *
graph_exit(Graph *self, PyObject *const *args, Py_ssize_t count)
{
    Thread *thread = thread_peek();
    if (thread == NULL || thread->capture != self) {
        raise_misuse("this thread is not capturing this graph");
        return NULL;
    }
    Py_CLEAR(thread->capture);
    int status = stream_end_using(self->origin);
    bool wanted = status == 0 && (count == 0 || args[0] == Py_None);
    bool capturing = self->streams != NULL && !self->resource.released; /* unless detached */
    resource_pin(&self->resource);
    if (capturing && context_enter_to_release(self->resource.context)) {
        CUresult result = end_capture(self, wanted);
        status = context_leave(wanted ? driver_check("cuStreamEndCapture", result) : status);
        Py_CLEAR(self->origin);
    }
    resource_unpin(&self->resource);
    return none_or_error(status);
}

static int
replay(Graph *self, Work *work)
{
    if (work_refuse_capture(work, work->operation) < 0 ||
        work_share_all(work, self->shared, self->find_producer) < 0) {
        return -1;
    }
    PyObject *each, *is_awaited;
    for (Py_ssize_t position = 0; PyDict_Next(self->held, &position, &each, &is_awaited);) {
        Resource *resource = (Resource *)each;
        if ((is_awaited == Py_True && work_follow(work, resource) < 0) ||
            work_use(work, resource) < 0) {
            return -1;
        }
    }
    if ((PyList_GET_SIZE(self->kept) > 0 && work_keep(work, self->kept) < 0) ||
        WORK_CALL(work, cuGraphLaunch(self->executable, work_handle(work))) < 0) {
        return -1;
    }
    return work_wait_if_asked(work) < 0 ? error_add_prefix("running a graph: ") : 0;
}

static int
tell_hook(void)
{
    if (driver_state->graph_hook == NULL) {
        return 0;
    }
    PyObject *hook = Py_NewRef(driver_state->graph_hook); /* another thread may take it away */
    PyObject *result = PyObject_CallNoArgs(hook);
    Py_DECREF(hook);
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

static PyObject *
graph_launch(Graph *self, PyObject *args, PyObject *kwargs)
{
    static char *keywords[] = {"stream", NULL};
    PyObject *stream_argument = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O:launch", keywords, &stream_argument) ||
        tell_hook() < 0 || resource_check(&self->resource) < 0 ||
        refuse_in_capture(NULL, "Graph.launch") < 0) {
        return NULL;
    }
    if (self->executable == NULL) {
        raise_misuse("this graph holds nothing to launch: its capture has not ended, or failed");
        return NULL;
    }
    resource_pin(&self->resource);
    Work work;
    int status = work_begin(&work, "Graph.launch", stream_argument, self->resource.context, false);
    if (status == 0) {
        status = work_end(&work, replay(self, &work));
    }
    resource_unpin(&self->resource);
    return none_or_error(status);
}

PyDoc_STRVAR(launch_doc,
             "launch($self, /, stream=None)\n--\n\n"
             "Queue all the captured work on `stream`, and return without waiting.\n\n"
             "Raises:\n"
             "    LogicError: The capture has not ended or has failed, or another is under way.\n"
             "        Or another library's array that it uses has been given other memory.");

static PyMethodDef graph_methods[] = {
    {"launch", AS_METHOD(graph_launch), METH_ARGS_KEYWORDS, launch_doc},
    {"__enter__", AS_METHOD(graph_enter), METH_NOARGS,
     "__enter__($self, /)\n--\n\nBegin recording this thread's work instead of running it."},
    {"__exit__", AS_METHOD(graph_exit), METH_FASTCALL,
     "__exit__($self, /, *exc_info)\n--\n\nEnd the capture. After an exception nothing is kept."},
    {NULL},
};

PyDoc_STRVAR(graph_doc,
             "Graph(stream)\n--\n\n"
             "Work that is recorded once, in a `with` block, and replayed by `launch`.\n\n"
             "`culet.capture` makes one, and has an example.\n\n"
             "Args:\n"
             "    stream: The `Stream` whose work is recorded.");

static PyType_Slot graph_slots[] = {
    {Py_tp_doc, (void *)graph_doc},
    {Py_tp_new, graph_new},
    {Py_tp_dealloc, graph_dealloc},
    {Py_tp_methods, graph_methods},
    {0, NULL},
};

static PyType_Spec graph_spec = {
    .name = "culet.driver.Graph",
    .basicsize = sizeof(Graph),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = graph_slots,
};

int
graph_exec(PyObject *module)
{
    return module_add_type(module, &graph_spec, driver_state->resource_type,
                           &driver_state->graph_type);
}
