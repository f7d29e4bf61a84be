/* Makes one stream wait for others, on the device. */
#include "internal.h"

int
order_after_backlog(Context *context, CUstream waiter, Backlog backlog)
{
    if (context_enter(context) < 0) {
        return -1;
    }
    CUresult result = CUDA_SUCCESS;
    FOR_EACH_SLOT (slot, context, backlog_unfinished(context, backlog) & ~ANY_STREAM) {
        bool is_waiter = slot->stream != NULL && slot->stream->handle == canonical_stream(waiter);
        if (result != CUDA_SUCCESS || is_waiter) {
            continue;
        }
        if (slot->fenced_at <= backlog.time) {
            result = slot_update_fence(context, slot);
        }
        if (result == CUDA_SUCCESS && slot->fence != NULL) {
            result = CUDA_RESULT(cuStreamWaitEvent(waiter, slot->fence, 0));
        }
    }
    return context_leave(driver_check("cuStreamWaitEvent", result));
}

/* Any use of the default stream spoils the capture of a blocking one. */
static bool
is_forbidden(CUstream stream)
{
    return canonical_stream(stream) == NULL && stream_is_captured(NULL);
}

/* With `producer` NULL, the wait is for all the work in the entered context. */
static int
order_by_event(Context *context, CUstream waiter, const CUstream *producer)
{
    CUevent event;
    if (driver_check("cuEventCreate", context_take_event(context, &event)) < 0) {
        return -1;
    }
    int status = producer != NULL ? CUDA_CALL(cuEventRecord(event, *producer))
                                  : CUDA_CALL(cuCtxRecordEvent(context->handle, event));
    if (status == 0 && is_forbidden(waiter)) {
        CUstreamCaptureMode mode = capture_relax();
        status = wait_for_event(context, event, false);
        capture_restore(mode);
    } else if (status == 0) {
        status = CUDA_CALL(cuStreamWaitEvent(waiter, event, 0));
    }
    context_give_event(context, event);
    return status;
}

int
order_streams(Context *context, CUstream waiter, CUstream producer)
{
    if (canonical_stream(waiter) == canonical_stream(producer)) {
        return 0;
    }
    if (context_enter(context) < 0) {
        return -1;
    }
    Backlog followed = {stream_follows(context->default_stream), context->clock};
    return context_leave(is_forbidden(producer) ? order_after_backlog(context, waiter, followed)
                                                : order_by_event(context, waiter, &producer));
}

/* Launches on a raw address leave no trace. So escaped memory may have more work than its backlog
 * says, on the streams that have used it and on the default one. */
static Backlog
users_of(Context *context, const Resource *memory)
{
    if (memory == NULL) {
        return (Backlog){~ANY_STREAM, context->clock};
    }
    if (!memory->escaped) {
        return resource_backlog(memory);
    }
    StreamSet unnamed = backlog_unfinished(context, memory->used) & ANY_STREAM;
    return (Backlog){(memory->used.streams & ~ANY_STREAM) | unnamed | DEFAULT_STREAM,
                     context->clock};
}

static int
order_after(Context *context, CUstream waiter, Backlog users)
{
    if (canonical_stream(waiter) == NULL) { /* a needless wait there would hold up other streams */
        users.streams &= ~stream_follows(context->default_stream);
    }
    StreamSet unfinished = backlog_unfinished(context, users);
    if (is_forbidden(waiter)) {
        context_poll(context, unfinished & ~ANY_STREAM);
        return (backlog_unfinished(context, users) & ~ANY_STREAM) == 0
                   ? 0
                   : raise_misuse("the default stream cannot wait for this array while a blocking "
                                  "stream is captured; share the array before the capture");
    }
    if ((unfinished & ANY_STREAM) == 0 || context_is_capturing(context)) {
        return order_after_backlog(context, waiter, users);
    }
    /* A stream with no slot may be gone by now, so only the whole context can be waited for. */
    return CUDA_HAS(cuCtxRecordEvent) ? order_by_event(context, waiter, NULL)
                                      : context_wait(context);
}

int
order_after_users(Context *context, CUstream waiter, const Resource *memory)
{
    return context_enter(context) < 0
               ? -1
               : context_leave(order_after(context, waiter, users_of(context, memory)));
}

int
resource_escape(Resource *self)
{
    Context *context = self->context;
    Graph *graph = context != NULL && context->captures > 0 ? graph_capturing() : NULL;
    self->escaped = true;
    if (graph != NULL) {
        return graph_hold(graph, self);
    }
    if (self->inherited.streams == 0) {
        return 0;
    }
    context_poll(context, backlog_unfinished(context, self->inherited));
    if (backlog_unfinished(context, self->inherited) != 0 &&
        wait_for_backlog(context, self->inherited) < 0) {
        return -1;
    }
    self->inherited.streams = 0;
    return 0;
}

/* ---- Between the contexts of a device, which culet need not know ---- */

/* An event is recorded in its own context, but a stream of any other may wait for it. */
static CUresult
signal_across(CUcontext waiters_context, CUstream waiter, CUstream producer)
{
    CUevent event = NULL;
    CUcontext popped;
    CUresult result = CUDA_RESULT(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    if (result != CUDA_SUCCESS) {
        return result;
    }
    if ((result = CUDA_RESULT(cuEventRecord(event, producer))) == CUDA_SUCCESS &&
        (result = CUDA_RESULT(cuCtxPushCurrent(waiters_context))) == CUDA_SUCCESS) {
        if (is_forbidden(waiter)) {
            CUstreamCaptureMode mode = capture_relax();
            result = CUDA_RESULT_NOGIL(cuEventSynchronize(event));
            capture_restore(mode);
        } else {
            result = CUDA_RESULT(cuStreamWaitEvent(waiter, event, 0));
        }
        (void)CUDA_RESULT(cuCtxPopCurrent(&popped));
    }
    (void)CUDA_RESULT(cuEventDestroy(event));
    return result;
}

int
order_across(CUcontext waiters_context, CUstream waiter, CUcontext producers_context,
             CUstream producer)
{
    if (CUDA_CALL(cuCtxPushCurrent(producers_context)) < 0) {
        return -1;
    }
    int status =
        is_forbidden(producer)
            ? raise_misuse("the array's own context is capturing a blocking stream, so its default "
                           "stream cannot be waited for; share the array before the capture")
            : driver_check("cuStreamWaitEvent", signal_across(waiters_context, waiter, producer));
    CUcontext popped;
    (void)CUDA_RESULT(cuCtxPopCurrent(&popped));
    return status;
}

int
device_primary_context(CUdevice device, CUcontext *handle)
{
    unsigned flags = 0;
    int is_active = 0;
    *handle = NULL;
    if (CUDA_CALL(cuDevicePrimaryCtxGetState(device, &flags, &is_active)) < 0) {
        return -1;
    }
    if (!is_active) {
        return 0;
    }
    return CUDA_CALL(cuDevicePrimaryCtxRetain(handle, device)) < 0
               ? -1
               : CUDA_CALL(cuDevicePrimaryCtxRelease(device));
}

/* Libraries work in the primary context, or in whichever they find current. One that has yet to
 * start the primary context cannot be ordered there, so then the host waits. */
int
order_neighbours_after(Context *context)
{
    CUcontext current = NULL, primary = context->handle;
    CUdevice device = context->device;
    if (CUDA_CALL(cuCtxGetCurrent(&current)) < 0 ||
        (current != NULL && current != context->handle && CUDA_CALL(cuCtxGetDevice(&device)) < 0) ||
        (context->origin != CONTEXT_PRIMARY &&
         device_primary_context(context->device, &primary) < 0)) {
        return -1;
    }
    if (primary == NULL && current != context->handle) {
        return stream_wait(context->default_stream);
    }
    CUcontext neighbours[] = {primary,
                              device == context->device && current != primary ? current : NULL};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(neighbours); index++) {
        if (neighbours[index] != NULL && neighbours[index] != context->handle &&
            order_across(neighbours[index], NULL, context->handle, NULL) < 0) {
            return -1;
        }
    }
    return 0;
}
