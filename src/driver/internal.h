/* What the files of the driver layer share with one another alone. */
#ifndef CULET_DRIVER_INTERNAL_H
#define CULET_DRIVER_INTERNAL_H

#include "culet/work.h"
#include "culet/os.h"

/* Results of our own, for a call that never reached a driver. */
#define RESULT_ABSENT ((CUresult)1001)
#define RESULT_FORKED ((CUresult)1002)

/* Each file adds its types and functions to the module. */
int loader_exec(PyObject *module);
int errors_exec(PyObject *module);
int device_exec(PyObject *module);
int context_exec(PyObject *module);
int thread_exec(PyObject *module);
int claim_exec(PyObject *module);
int resource_exec(PyObject *module);
int pending_exec(PyObject *module);
int stream_exec(PyObject *module);
int event_exec(PyObject *module);
int graph_exec(PyObject *module);
int capture_exec(PyObject *module);
int detour_exec(PyObject *module);
int log_exec(PyObject *module);
int recovery_exec(PyObject *module);

/* ---- loader.c ---- */

/* Whether this process was forked from one that had opened the driver. */
extern bool driver_forked;

/* ---- codes.c ---- */

typedef enum {
    CLASS_PLAIN,
    CLASS_LOGIC,
    CLASS_LAUNCH,
    CLASS_FAULT,
    CLASS_MEMORY,
    CLASS_RUNTIME
} ErrorClass;

typedef struct {
    int code;
    ErrorClass class;
    const char *name, *meaning;
} ResultInfo;

const ResultInfo *result_info(CUresult result);

/* ---- errors.c ---- */

/* Raises the exception for a result, with a message of the caller's. Steals `message`. */
int raise_with_message(const char *call, CUresult result, PyObject *message);

/* Raises LogicError for something that needs an open context. In a forked child, where all are
 * closed, the message says that instead. */
int raise_closed(const char *format, ...);

/* Warns that giving something back failed, unless the cause has been or will be reported. */
void warn_of_cleanup(const char *noun, CUresult result);

/* ---- log.c ---- */

void log_start(void);

/* The last error in the log of a driver that did not start, or "", in static storage. */
const char *log_last_error(const DriverCalls *calls);

/* What was logged about the failure `result`, as text to append to a message; "" if nothing. */
PyObject *log_errors(CUresult result);

/* Issues the warnings logged since the last look. */
int log_issue_warnings(void);

/* Turns the exception in flight into a warning if it is a fault, and else returns -1. */
int log_issue_raised_fault(void);

/* ---- recovery.c ---- */

void recovery_start(void *library);

/* Whether the driver can clear a fault. */
bool recovery_is_offered(void);

/* Warns of a fault that would go unseen with a closed context. Drops the GIL. */
void recovery_look_before_dropping(Context *context);

/* ---- context.c ---- */

/* Takes over `handle`, which is given back even if this fails. */
Context *context_new(CUcontext handle, CUdevice device, ContextOrigin origin);

/* The open context with this handle (borrowed), or NULL. Never raises. */
Context *context_find(CUcontext handle);

/* A new list of the open ones. */
PyObject *contexts_open(void);

void context_close(Context *self);

/* In a forked child: closes every context for good, without a call to the driver or to Python. */
void contexts_abandon(void);

/* The context that this thread entered last (borrowed), or NULL. */
Context *context_entered(void);

/* The same, but NULL unless a call under way has displaced the thread's own current context. */
Context *context_displacing(void);

/* Untimed events for the layer's own use. The context must be entered. */
CUresult context_take_event(Context *self, CUevent *event);
void context_give_event(Context *self, CUevent event);

/* ---- claim.c and thread.c ---- */

/* A user's Context object. */
typedef struct {
    PyObject_HEAD
    Context *context;
    PyObject *weak_references, *dict;
    bool counted; /* it is one of context->claims */
    bool detached;
} Claim;

/* settings.c: the base class that gives Context its class methods on the current context. */
PyTypeObject *settings_type_new(PyObject *module);

PyObject *claim_new_context(CUdevice device, unsigned flags);
PyObject *claim_primary_context(CUdevice device);

typedef struct {
    PyObject_HEAD
    PyObject *claims;  /* list: the context stack */
    PyObject *streams; /* list: the streams of the `with` blocks that are open */
    CUcontext outer;   /* what another library had current before the first push */
    Graph *capture;
} Thread;

/* This thread's state (borrowed): thread_get makes it at need; thread_peek never raises. */
Thread *thread_get(void);
Thread *thread_peek(void);

/* The top of this thread's stack (borrowed), or NULL. Never raises. */
Claim *thread_top(void);

/* Puts the driver right if another thread has detached the context on top. */
int thread_settle(void);

/* The same, only if the driver's `current` context is that one and is gone for other libraries too.
 * Updates `current`, and never raises. */
CUresult thread_replace_detached(CUcontext *current);

/* Removes an entry from one of a thread's stacks. It needs no memory, so it cannot fail. */
void stack_remove(PyObject *stack, Py_ssize_t index);

int thread_push(Claim *claim);
int thread_pop(void);
int thread_remove(Claim *claim);

/* The default context (borrowed), or NULL. Never raises. */
Context *thread_default_context(void);

/* ---- device.c ---- */

PyObject *device_wrap(CUdevice device);

/* ---- pending.c ---- */

/* Notes that Ctrl-C left work running in the entered context. Keeps the exception in flight. */
void pending_note_interruption(Context *context);

/* If such work still runs, pins the resource until it ends, and returns true. Never raises. */
bool pending_defer(Resource *resource);

/* Keeps an object (or NULL) alive and a resource (or NULL) pinned until a stream's work has run. */
int pending_hold(Stream *stream, PyObject *kept, Resource *pinned);

/* ---- progress.c ---- */

/* Runs the statement that follows for each slot of a set of streams. */
#define FOR_EACH_SLOT(slot, context, streams) \
    for (StreamSlot * (slot) = slot_after(context, NULL, streams); (slot) != NULL; \
         (slot) = slot_after(context, slot, streams))

StreamSlot *slot_after(Context *context, const StreamSlot *previous, StreamSet streams);

static inline StreamSet
slot_bit(const Context *context, const StreamSlot *slot)
{
    return (StreamSet)1 << (slot - context->slots);
}

/* Gives a stream a slot, if one is free. `id` is 0 for our own. The context is entered. */
void slot_take(Stream *stream, Context *context, unsigned long long id);
void slot_give_back(Stream *stream);

/* A stream's slot, or NULL if it has none. */
StreamSlot *stream_slot(const Stream *stream);

/* Notes that a slot's work from before `time`, which came from clock_advance, has run. */
void slot_note_done(StreamSlot *slot, uint64_t time);

/* A time that is later than all the work so far. */
static inline uint64_t
clock_advance(Context *context)
{
    return ++context->clock;
}

/* Records a slot's fence behind its stream's work, with the context entered. If the stream is
 * gone, may be gone or is under capture, the fence stays where it was, which may be nowhere. */
CUresult slot_update_fence(Context *context, StreamSlot *slot);

/* Records the fence of a stream that culet is about to lose sight of, or failing that waits. */
void stream_leave_fence(const Stream *stream);

/* With the context entered. */
void slots_destroy(Context *context);

/* ---- wait.c: these drop the GIL, and Ctrl-C ends them ---- */

/* Waits for an event, with its context entered. `sleeps` if the event was made for that. */
int wait_for_event(Context *context, CUevent event, bool sleeps);

/* Waits for a backlog of streams that have slots. */
int wait_for_backlog(Context *context, Backlog backlog);

/* Waits for the work on a stream. If it has none, that returns at once, although what is queued
 * next might have to wait for the default stream; stream_wait_for_turn waits for that too. */
int stream_wait(Stream *self);
int stream_wait_for_turn(Stream *self);

/* The driver's own wait for the entered context, which would spoil a capture: call it only if
 * there is none, and none will begin until it returns. It never raises, and Ctrl-C must wait. */
CUresult context_synchronize(Context *context);

/* Waits until no thread is in context_synchronize. */
int wait_for_synchronizers(const Context *context);

/* Leaves the entered context, and turns the result of a query into True, False or an error. */
PyObject *query_answer(const char *call, CUresult result);

/* ---- ordering.c: these make a stream wait on the device ---- */

/* The driver has two names for the default stream. */
static inline CUstream
canonical_stream(CUstream stream)
{
    return stream == CU_STREAM_LEGACY ? NULL : stream;
}

/* Makes `waiter` follow a backlog of streams that have slots. */
int order_after_backlog(Context *context, CUstream waiter, Backlog backlog);

/* Makes `waiter` follow the work on `memory`, or with NULL on all the streams that have slots. */
int order_after_users(Context *context, CUstream waiter, const Resource *memory);

/* Makes `waiter` follow the work now on `producer`. If that would spoil a capture, the host waits
 * instead, and drops the GIL. */
int order_streams(Context *context, CUstream waiter, CUstream producer);

/* The same between two contexts of a device. */
int order_across(CUcontext waiters_context, CUstream waiter, CUcontext producers_context,
                 CUstream producer);

/* Makes the default streams of the device's other contexts that a library may use follow this
 * context's. No context must be entered. */
int order_neighbours_after(Context *context);

/* ---- detour.c ---- */

/* Whether work that names no stream may run on this one of another library's: 1, 0 or -1. */
int detour_is_possible(Context *context, CUstream stream);

/* Before and after such work, outside a capture. They order it with the default stream. */
int detour_begin(Context *context, CUstream stream);
int detour_end(Context *context, CUstream stream);

/* Before other work, on `user`: the default stream waits for the detours. */
int detours_rejoin(Context *context, CUstream user);

/* ---- capture.c ---- */

/* Raises LogicError for something that no capture can hold, and returns -1. */
int raise_uncapturable(const char *operation, bool is_foreign);

/* The same for work outside a capture on an array whose own stream is inside one. */
int raise_captured_producer(const char *operation);

/* Whether the current stream of a library that can be asked is being captured. The driver answers
 * only for a stream that is named, and not for the default one while any blocking stream is being
 * captured. May run Python, and never raises. */
bool a_library_is_capturing(bool if_it_cannot_tell);

/* Gives what stands for the graph that another library is capturing a stream into (borrowed), or
 * NULL if it is not. It holds resources for as long as that graph can run. */
int foreign_capture_of(Context *context, CUstream handle, Graph **graph);

/* Closes those whose graphs are gone. Never raises. */
void foreign_captures_collect(void);

/* ---- stream.c, event.c and graph.c ---- */

Stream *stream_new_default(Context *context);
int stream_begin_using(Stream *self);
int stream_end_using(Stream *self);

/* The stream for a `stream=` argument, as work_begin describes it. */
Stream *stream_from_argument(PyObject *argument, Context *context);

/* A new Stream for another library's handle, which `owner` or None keeps alive. */
Stream *stream_wrap(CUstream handle, PyObject *owner, Context *context);

/* One of a context's streams by its handle: ours if it is, and else a wrapper. */
Stream *stream_from_handle(CUstream handle, Context *context);

/* The open stream (borrowed) of this thread's innermost `with` block, or NULL. */
Stream *stream_innermost(void);

/* Reads the handle of an object that has __cuda_stream__. */
int stream_read_handle(PyObject *object, CUstream *handle);

typedef struct {
    Resource resource;
    CUevent handle;
    bool sleeps;        /* it was made with BLOCKING_SYNC */
    uint64_t capture;   /* the serial number of the capture of ours that recorded it, or 0 */
    bool is_in_a_graph; /* any library's capture recorded it */
} Event;

/* A graph that only holds what it is given. */
Graph *graph_new_holder(Context *context);

/* 0 for a holder. */
uint64_t graph_serial(const Graph *self);

int graph_keep(Graph *self, PyObject *object);

/* See work_share_at_replays. */
int graph_share(Graph *self, PyObject *memory, CUdeviceptr address, FindProducer find);

/* As work_share for each (memory, address) in a dict, with one pair of waits for each distinct
 * producer. */
int work_share_all(Work *self, PyObject *memories, FindProducer find);

/* The stream (borrowed) with this handle that is being captured into it, or NULL. */
Stream *graph_find_stream(const Graph *self, CUstream handle);

/* Holds a resource, and has each launch of the graph wait for the streams that have used it. */
int graph_await(Graph *self, Resource *resource);

/* Marks a stream as part of the capture; call it just before the driver is told. */
int graph_join(Graph *self, Stream *stream);

#endif
