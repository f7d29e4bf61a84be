/* The one way to queue work. Every launch, copy, fill and export goes between two calls:
 *
 *     Work work;
 *     if (work_begin(&work, "memset", stream_argument, context, false) < 0) {
 *         return -1;
 *     }
 *     int status = work_use(&work, memory) < 0
 *                      ? -1
 *                      : WORK_CALL(&work, cuMemsetD8Async(address, 0, size, work_handle(&work)));
 *     return work_end(&work, status);
 *
 * The bracket chooses the stream, pins what is used, orders the stream after former owners and
 * other libraries, gives a capture what it must hold, and waits if the call is a blocking one.
 * Brackets may nest. Any of these functions may drop the GIL, except those that are inline. */
#ifndef CULET_WORK_H
#define CULET_WORK_H

#include "culet/driver.h"

/* Where another library, or culet in another context, queues its own work on some memory. */
typedef struct {
    CUstream stream;   /* NULL if it names none */
    CUcontext context; /* where it may be working, if not only in the work's context; else NULL */
} Producer;

typedef struct {
    Resource *resource; /* pinned, or NULL */
    PyObject *kept;     /* or NULL */
    bool outlives_call; /* `kept` must live until the work has run, and not only until the end */
    Producer producer;
} WorkItem;

#define INLINE_WORK_ITEMS 8

typedef struct {
    const char *operation; /* for messages: "memcpy_htod" */
    Stream *stream;        /* pinned */
    Graph *capture;        /* what the work goes into instead of running, or NULL */
    bool blocking;         /* work_end waits for it */
    bool queued;           /* something was queued since the last wait */
    bool uses_memory;
    CUstreamCaptureMode former_mode; /* to put back after another library's capture */
    CUresult result;                 /* of WORK_CALL's first attempt */
    Py_ssize_t count, capacity;
    WorkItem *items;
    WorkItem inline_items[INLINE_WORK_ITEMS];
} Work;

/* `stream` is a Stream, an object with __cuda_stream__, or NULL or None for this thread's current
 * stream. The work runs in `context`; if that is NULL, in the stream's own or else the current one.
 * Unless this fails, work_end must follow. */
int work_begin(Work *self, const char *operation, PyObject *stream, Context *context,
               bool blocking);

/* As work_begin with no stream named, but in place of the default stream it takes `theirs`, another
 * library's, if that is of this context. Among culet's work it is still ordered as if it were on
 * the default one. `uses_ours` is false if all its memory is that library's. */
int work_begin_detour(Work *self, const char *operation, CUstream theirs, Context *context,
                      bool uses_ours);

/* As work_begin, to hand memory to a `consumer`: any library's stream, which may be in any capture.
 * Only work_follow may come before the end. */
int work_begin_export(Work *self, const char *operation, CUstream consumer, Context *context);

/* The part of work_end that the usual launch does not need. */
int work_finish(Work *self, int status);

/* Passes a failed `status` through, with its exception. Even then the work may be queued, as after
 * Ctrl-C, so what it uses stays safe. */
static inline int
work_end(Work *self, int status)
{
    if (self->count > 0 || self->blocking || self->capture != NULL ||
        self->stream->foreign != NULL) {
        return work_finish(self, status);
    }
    resource_unpin(&self->stream->resource);
    return status;
}

/* The same for work that gives an object, or NULL after a failure. Steals `result`. */
static inline PyObject *
work_end_with(Work *self, PyObject *result)
{
    if (work_end(self, result == NULL ? -1 : 0) < 0) {
        Py_CLEAR(result);
    }
    return result;
}

static inline Context *
work_context(const Work *self)
{
    return stream_context(self->stream);
}

static inline CUstream
work_handle(const Work *self)
{
    return self->stream->handle;
}

/* The `stream` argument (borrowed) for a nested bracket, or for Python that adds to the work. */
static inline PyObject *
work_stream_argument(Work *self)
{
    self->queued = true;
    return (PyObject *)self->stream;
}

/* A number below STREAM_SLOTS that no work has which could run at the same time, or else -1. */
int work_slot(const Work *self);

/* ---- What the work uses ---- */

/* Memory, or a handle through which a kernel reaches memory. The caller has checked that it is
 * open, unless a graph holds it. */
int work_use(Work *self, Resource *resource);

/* Adds the work to a resource's backlog, and drops the streams that have finished with it. */
static inline void
work_mark(Work *self, Resource *resource)
{
    Backlog *used = &resource->used;
    StreamSet bit = self->stream->bit;
    if ((used->streams & ~bit) != 0 && !resource->escaped) {
        used->streams = backlog_unfinished(resource->context, *used);
    }
    used->streams |= bit;
    used->time = resource->context->clock;
    self->uses_memory = true;
}

/* As work_use, for a caller that holds the GIL until its work is queued and so needs no pin. It
 * gives false, with no error, where more must be done than that. */
static inline bool
work_try_use(Work *self, Resource *resource)
{
    StreamSet inherited = resource->inherited.streams;
    if (resource->closed || resource->context != work_context(self) || self->capture != NULL ||
        (inherited != 0 && (inherited & ~stream_follows(self->stream)) != 0)) {
        return false;
    }
    work_mark(self, resource);
    return true;
}

/* A module or the like, whose release waits for the device anyway. Only a graph needs to hold it.
 */
static inline int
work_use_code(Work *self, Resource *resource)
{
    return self->capture == NULL ? 0 : graph_hold(self->capture, resource);
}

/* Puts what the work has done to new memory ahead of any later use, on whichever stream. */
int work_precede_all_uses(Work *self, Resource *resource);

/* Keeps an object alive until the work has run, or for as long as a graph that captures it. */
int work_keep(Work *self, PyObject *object);

/* Only the latter, for memory whose owner is not ours to know. */
static inline int
work_keep_for_graph(Work *self, PyObject *object)
{
    return self->capture == NULL ? 0 : work_keep(self, object);
}

/* Memory that a producer works on too. The work follows the producer's, which then follows it in
 * turn. `array` (or NULL) owns the memory, and `is_exact` says that its library will not free it
 * ahead of the producer's stream. */
int work_share(Work *self, Producer producer, PyObject *array, bool is_exact);

/* Asks where the producer of some memory works now. `context` is that of the work. Raises if the
 * memory has left `address`, which is 0 for memory that is held in place. */
typedef int (*FindProducer)(PyObject *memory, CUdeviceptr address, Context *context,
                            Producer *producer);

/* In a capture of culet's, has each launch of the graph share the memory with its producer. That is
 * found anew, since the stream that it names now may be gone by then. Elsewhere it does nothing. */
int work_share_at_replays(Work *self, PyObject *memory, CUdeviceptr address, FindProducer find);

/* Raises unless another library can be told to make the stream wait for it. Either both are inside
 * that library's capture, or neither is inside any. If `library_orders` the streams itself, as
 * under DLPack, it also raises where a capture keeps that library from its default stream. */
int work_check_borrowing(const Work *self, bool library_orders);

/* Makes the stream wait for a producer, once. */
int work_follow_producer(Work *self, Producer producer);

/* Makes the stream wait for all culet's work on `memory`; with NULL, on any. */
int work_follow(Work *self, Resource *memory);

/* Call after that for a consumer that named the default stream, which each context has one of. */
int work_follow_elsewhere(Work *self);

/* ---- Queueing and waiting ---- */

/* Raises, naming `operation`, if the work is being captured. */
int work_refuse_capture(const Work *self, const char *operation);

/* Enters the context for a call that queues something, up to context_leave. */
static inline int
work_enter(Work *self)
{
    if (self->blocking && work_refuse_capture(self, self->operation) < 0) {
        return -1;
    }
    self->queued = true;
    return context_enter(work_context(self));
}

/* For WORK_CALL: frees what can be freed, and says whether a second attempt is worthwhile. */
COLD bool work_reclaim(void);

/* Make such a call as CUDA_CALL does, and once more if it ran out of memory. Use the second where
 * the driver may block. */
#define WORK_CALL(work, call) WORK_CALL_WITH(CUDA_RESULT, work, call)
#define WORK_CALL_NOGIL(work, call) WORK_CALL_WITH(CUDA_RESULT_NOGIL, work, call)
#define WORK_CALL_WITH(make, work, call) \
    (work_enter(work) < 0 \
         ? -1 \
         : context_leave(driver_check( \
               #call, ((work)->result = make(call)) == CUDA_ERROR_OUT_OF_MEMORY && work_reclaim() \
                          ? make(call) \
                          : (work)->result)))

/* Waits until all that the work would follow has run, and what it has queued itself. Ctrl-C ends
 * the wait, and a capture refuses it. */
int work_wait(Work *self);

/* The same under CULET_SYNC, outside a capture: what follows a kernel or a graph. */
static inline int
work_wait_if_asked(Work *self)
{
    return driver_synchronous && self->capture == NULL ? work_wait(self) : 0;
}

#endif
