/* The bracket around all queued work: see work.h. */
#include "internal.h"

/* ---- Beginning ---- */

static bool
is_foreign_capture(const Work *self)
{
    return self->capture != NULL && graph_serial(self->capture) == 0;
}

/* Any stream but the default one can be captured behind culet's back, even one of ours. */
Py_NO_INLINE static int
find_capture(Work *self)
{
    Stream *stream = self->stream;
    Graph *graph = stream->capture;
    if (graph == NULL && foreign_capture_of(work_context(self), stream->handle, &graph) < 0) {
        return -1;
    }
    self->capture = (Graph *)Py_XNewRef(graph);
    if (is_foreign_capture(self)) {
        self->former_mode = capture_relax();
        work_context(self)->joining++;
    }
    return 0;
}

/* Steals `stream`, which may be NULL after a failure. */
static inline int
begin(Work *self, const char *operation, Stream *stream, bool blocking)
{
    if (stream == NULL) {
        return -1;
    }
    stream->resource.pins++; /* the reference becomes the pin's */
    self->operation = operation;
    self->stream = stream;
    self->capture = NULL;
    self->blocking = blocking;
    self->queued = self->uses_memory = false;
    self->count = 0;
    self->capacity = INLINE_WORK_ITEMS;
    self->items = self->inline_items;
    work_context(self)->joined_capture = false;
    if (stream->handle != NULL && find_capture(self) < 0) {
        return work_end(self, -1);
    }
    bool rejoins =
        work_context(self)->detour_count > 0 && self->capture == NULL && !stream->is_detour;
    return rejoins && detours_rejoin(work_context(self), stream->handle) < 0 ? work_end(self, -1)
                                                                             : 0;
}

/* Its handle may be another stream's by the next call, but its id will not. */
Py_NO_INLINE static int
give_foreign_stream_a_slot(Work *self)
{
    Context *context = work_context(self);
    if (context_enter(context) < 0) {
        return -1;
    }
    unsigned long long id = 0;
    int status = CUDA_CALL(cuStreamGetId(work_handle(self), &id));
    if (status == 0) {
        slot_take(self->stream, context, id);
    }
    return context_leave(status);
}

int
work_begin(Work *self, const char *operation, PyObject *stream, Context *context, bool blocking)
{
    if (begin(self, operation, stream_from_argument(stream, context), blocking) < 0) {
        return -1;
    }
    if (self->stream->foreign != NULL && self->stream->bit == ANY_STREAM && self->capture == NULL &&
        give_foreign_stream_a_slot(self) < 0) {
        return work_end(self, -1);
    }
    return 0;
}

int
work_begin_detour(Work *self, const char *operation, CUstream theirs, Context *context,
                  bool uses_ours)
{
    int is_possible = detour_is_possible(context, theirs);
    if (is_possible <= 0) {
        return is_possible < 0 ? -1 : work_begin(self, operation, NULL, context, false);
    }
    Stream *stream = stream_wrap(theirs, Py_None, context);
    if (stream != NULL) {
        stream->is_detour = true;
    }
    if (begin(self, operation, stream, false) < 0) {
        return -1;
    }
    if (self->capture != NULL) {
        return 0;
    }
    bool failed =
        (uses_ours && give_foreign_stream_a_slot(self) < 0) || detour_begin(context, theirs) < 0;
    return failed ? work_end(self, -1) : 0;
}

int
work_begin_export(Work *self, const char *operation, CUstream consumer, Context *context)
{
    return begin(self, operation, stream_from_handle(consumer, context), false);
}

int
work_slot(const Work *self)
{
    const StreamSlot *slot = self->capture == NULL ? stream_slot(self->stream) : NULL;
    return slot == NULL ? -1 : (int)(slot - work_context(self)->slots);
}

/* ---- What the work uses ---- */

static int
grow(Work *self)
{
    WorkItem *items = PyMem_New(WorkItem, 2 * self->capacity);
    if (items == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    memcpy(items, self->items, self->count * sizeof(WorkItem));
    if (self->items != self->inline_items) {
        PyMem_Free(self->items);
    }
    self->items = items;
    self->capacity *= 2;
    return 0;
}

static inline int
add_item(Work *self, WorkItem item)
{
    if (self->count == self->capacity && grow(self) < 0) {
        return -1;
    }
    if (item.resource != NULL) {
        resource_pin(item.resource);
    }
    Py_XINCREF(item.kept);
    self->items[self->count++] = item;
    return 0;
}

Py_NO_INLINE static int
use_with_care(Work *self, Resource *resource)
{
    Context *context = work_context(self);
    if (self->capture != NULL) {
        /* Our graphs make their waits when they are launched. Another library's cannot. */
        return is_foreign_capture(self) && resource_escape(resource) < 0
                   ? -1
                   : graph_hold(self->capture, resource);
    }
    if (resource->context != context) {
        return resource_escape(resource);
    }
    Backlog *inherited = &resource->inherited;
    inherited->streams = backlog_unfinished(context, *inherited);
    Backlog unfollowed = {inherited->streams & ~stream_follows(self->stream), inherited->time};
    if (unfollowed.streams != 0 &&
        order_after_backlog(context, work_handle(self), unfollowed) < 0) {
        return -1;
    }
    work_mark(self, resource);
    return 0;
}

int
work_use(Work *self, Resource *resource)
{
    assert(!resource->released);
    if (add_item(self, (WorkItem){.resource = resource}) < 0) {
        return -1;
    }
    return work_try_use(self, resource) ? 0 : use_with_care(self, resource);
}

int
work_precede_all_uses(Work *self, Resource *resource)
{
    if (self->capture != NULL) {
        return 0;
    }
    resource->inherited = resource->used;
    return work_slot(self) < 0 ? work_wait(self) : 0; /* no other stream could follow this one */
}

int
work_keep(Work *self, PyObject *object)
{
    return self->capture != NULL
               ? graph_keep(self->capture, object)
               : add_item(self, (WorkItem){.kept = object, .outlives_call = true});
}

static int
order_within(const Work *self, CUstream theirs, bool they_wait)
{
    CUstream ours = work_handle(self);
    return order_streams(work_context(self), they_wait ? theirs : ours, they_wait ? ours : theirs);
}

/* An event from a stream under capture would draw the work's stream into that capture. */
static int
locate_stream(const Work *self, CUstream stream, CUcontext *context)
{
    if (context_enter(work_context(self)) < 0) {
        return -1;
    }
    return context_leave(stream_is_captured(stream) ? raise_captured_producer(self->operation)
                                                    : CUDA_CALL(cuStreamGetCtx(stream, context)));
}

/* A stream that a library made is in the context that the driver says. Its default stream is that
 * of whichever context it finds current, which may be its own or ours. */
static int
order_with(const Work *self, Producer producer, bool it_waits)
{
    CUcontext ours = work_context(self)->handle, theirs = producer.context;
    CUstream stream = work_handle(self);
    if (producer.stream == NULL || producer.stream == stream) {
        return 0;
    }
    bool is_default =
        producer.stream == CU_STREAM_LEGACY || producer.stream == CU_STREAM_PER_THREAD;
    if (!is_default && locate_stream(self, producer.stream, &theirs) < 0) {
        return -1;
    }
    bool is_apart = theirs != NULL && theirs != ours;
    if ((is_default || !is_apart) && order_within(self, producer.stream, it_waits) < 0) {
        return -1;
    }
    if (!is_apart) {
        return 0;
    }
    return it_waits ? order_across(theirs, producer.stream, ours, stream)
                    : order_across(ours, stream, theirs, producer.stream);
}

int
work_check_borrowing(const Work *self, bool library_orders)
{
    if (self->capture == NULL) {
        return a_library_is_capturing(library_orders) ? raise_captured_producer(self->operation)
                                                      : 0;
    }
    /* Where culet orders the streams, work_follow_producer takes only the captured one. */
    bool may_be_theirs =
        is_foreign_capture(self) && (!library_orders || a_library_is_capturing(true));
    return may_be_theirs ? 0 : work_refuse_capture(self, self->operation);
}

int
work_follow_producer(Work *self, Producer producer)
{
    if (self->capture == NULL) {
        return order_with(self, producer, false);
    }
    return producer.stream == work_handle(self) ? 0 : work_refuse_capture(self, self->operation);
}

int
work_share(Work *self, Producer producer, PyObject *array, bool is_exact)
{
    if (self->capture != NULL) { /* a library looks after the arrays in its own capture */
        bool is_theirs = is_foreign_capture(self) && producer.stream == work_handle(self);
        return array == NULL || is_theirs ? 0 : work_keep(self, array);
    }
    bool outlives_call = array != NULL && (!is_exact || producer.stream == NULL);
    return add_item(self, (WorkItem){NULL, array, outlives_call, producer}) < 0
               ? -1
               : work_follow_producer(self, producer);
}

int
work_share_at_replays(Work *self, PyObject *memory, CUdeviceptr address, FindProducer find)
{
    return self->capture == NULL || is_foreign_capture(self)
               ? 0
               : graph_share(self->capture, memory, address, find);
}

static bool
has_producer(const Work *self, Producer producer)
{
    for (const WorkItem *item = self->items; item < self->items + self->count; item++) {
        if (item->producer.stream == producer.stream &&
            item->producer.context == producer.context) {
            return true;
        }
    }
    return false;
}

/* All are found before any is followed, since a producer may queue a wait when it is asked. */
int
work_share_all(Work *self, PyObject *memories, FindProducer find)
{
    Py_ssize_t first = self->count;
    PyObject *entry;
    for (Py_ssize_t position = 0; PyDict_Next(memories, &position, NULL, &entry);) {
        CUdeviceptr address = PyLong_AsUnsignedLongLong(PyTuple_GET_ITEM(entry, 1));
        Producer producer = {NULL, NULL};
        if (find(PyTuple_GET_ITEM(entry, 0), address, work_context(self), &producer) < 0) {
            return error_add_prefix("Graph.launch, about another library's array: ");
        }
        if (!has_producer(self, producer) && add_item(self, (WorkItem){.producer = producer}) < 0) {
            return -1;
        }
    }
    for (Py_ssize_t index = first; index < self->count; index++) {
        if (work_follow_producer(self, self->items[index].producer) < 0) {
            return -1;
        }
    }
    return 0;
}

/* A capture cannot wait for what lies outside it. */
static int
follow_in_capture(Work *self, Resource *memory)
{
    if (!is_foreign_capture(self)) {
        return graph_await(self->capture, memory);
    }
    Backlog outside = {memory->used.streams & ~ANY_STREAM, memory->used.time};
    return work_use(self, memory) < 0 ? -1 : wait_for_backlog(work_context(self), outside);
}

int
work_follow(Work *self, Resource *memory)
{
    if (self->capture != NULL) {
        return memory == NULL ? 0 : follow_in_capture(self, memory);
    }
    return order_after_users(work_context(self), work_handle(self), memory);
}

int
work_follow_elsewhere(Work *self)
{
    bool is_default = self->stream->bit == DEFAULT_STREAM;
    return is_default ? order_neighbours_after(work_context(self)) : 0;
}

/* ---- Queueing and waiting ---- */

int
work_refuse_capture(const Work *self, const char *operation)
{
    return self->capture == NULL ? 0 : raise_uncapturable(operation, is_foreign_capture(self));
}

bool
work_reclaim(void)
{
    Reclaim last_resort = {.attempts = 1};
    return reclaim_memory(&last_resort);
}

static void
mark_items(Work *self)
{
    for (const WorkItem *item = self->items; item < self->items + self->count; item++) {
        if (item->resource != NULL && item->resource->context == work_context(self)) {
            work_mark(self, item->resource);
        }
    }
}

int
work_wait(Work *self)
{
    if (work_refuse_capture(self, self->operation) < 0) {
        return -1;
    }
    mark_items(self);
    if ((self->queued ? stream_wait(self->stream) : stream_wait_for_turn(self->stream)) < 0) {
        return -1;
    }
    self->queued = false;
    return 0;
}

/* ---- Ending ---- */

/* No wait in the memory's own context covers work in another, so there a pin holds it. */
static int
outlive_call(Work *self, const WorkItem *item)
{
    if (item->resource != NULL) {
        return item->resource->context == work_context(self)
                   ? 0
                   : pending_hold(self->stream, NULL, item->resource);
    }
    if (item->outlives_call && pending_hold(self->stream, item->kept, NULL) < 0) {
        return -1;
    }
    return order_with(self, item->producer, true);
}

/* Makes all safe for work that goes on after the call. After a failure it still does the rest, and
 * keeps the first error. */
static int
leave_running(Work *self, int status)
{
    mark_items(self); /* again, since another thread may have begun a wait in the meantime */
    SavedError first = status < 0 ? error_save() : (SavedError){NULL, NULL, NULL};
    for (Py_ssize_t index = 0; index < self->count; index++) {
        if (outlive_call(self, &self->items[index]) < 0) {
            first = first.type == NULL ? error_save() : first;
            PyErr_Clear();
        }
    }
    if (self->stream->is_detour && detour_end(work_context(self), work_handle(self)) < 0) {
        first = first.type == NULL ? error_save() : first;
        PyErr_Clear();
    }
    if (self->stream->foreign != NULL && self->uses_memory) {
        stream_leave_fence(self->stream);
    }
    if (first.type == NULL) {
        return status;
    }
    error_restore(first);
    return -1;
}

int
work_finish(Work *self, int status)
{
    assert(status == 0 || PyErr_Occurred());
    if (status == 0 && self->blocking && self->queued) {
        status = work_wait(self);
    }
    if (self->queued && self->capture == NULL) {
        status = leave_running(self, status);
    }
    for (const WorkItem *item = self->items; item < self->items + self->count; item++) {
        if (item->resource != NULL) {
            resource_unpin(item->resource);
        }
        Py_XDECREF(item->kept);
    }
    if (self->items != self->inline_items) {
        PyMem_Free(self->items);
    }
    if (is_foreign_capture(self)) {
        capture_restore(self->former_mode);
        work_context(self)->joining--;
        work_context(self)->joined_capture = true;
    }
    Py_XDECREF(self->capture);
    resource_unpin(&self->stream->resource);
    return status;
}
