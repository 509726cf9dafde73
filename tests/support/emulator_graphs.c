/* The emulator's recordings. A replay takes the latest item that is ready, so a missing edge shows. */
#include "tests/support/emulator.h"

#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>

typedef struct Recorded Recorded;

typedef struct Item {
    struct Item *previous, **after;
    int after_count;
    bool done;
    Dispatch dispatch; /* if it has a kernel */
    void *to;          /* else of a copy, or with no `from` a zero */
    const void *from;  /* or a conditional's flag */
    int64_t bytes;
    Recorded *parts[2]; /* a loop has only the first */
} Item;

/* It serves as its own stream. */
struct Recorded {
    Item *last, next;
};

static _Atomic int forks;

int emulator_forks(void) { return forks; }

static xj_status follow(Queue queue, void **items, int count) {
    Item *next = &((Recorded *)queue.stream)->next;
    free((void *)next->after);
    next->after = memcpy(malloc(count * sizeof *items), (void *)items, count * sizeof *items);
    next->after_count = count;
    return XJ_OK;
}

static xj_status latest(Queue queue, void **item) {
    *item = ((Recorded *)queue.stream)->last;
    return XJ_OK;
}

static xj_status perform(xj_device *device, const Item *item);

static xj_status add(Queue queue, Item item) {
    Recorded *recorded = queue.stream;
    if (!recorded) return perform(queue.device, &item);
    item.previous = recorded->last;
    item.after = recorded->next.after;
    item.after_count = recorded->next.after_count;
    forks += item.previous && item.after[0] != item.previous;
    recorded->last = memcpy(malloc(sizeof item), &item, sizeof item);
    recorded->next.after = NULL;
    return follow(queue, (void **)&recorded->last, 1);
}

static xj_status launch(Queue queue, const Dispatch *dispatch) {
    if (dispatch->scratch_bytes > queue.device->target.shared_bytes)
        return set_error(XJ_DEVICE_ERROR, "a block has no %ld bytes of shared memory",
                         dispatch->scratch_bytes);
    return add(queue, (Item){.dispatch = *dispatch});
}

static xj_status copy(Queue queue, void *to, const void *from, int64_t bytes, Direction direction) {
    (void)direction;
    return add(queue, (Item){.to = to, .from = from, .bytes = bytes});
}

static xj_status zero(Queue queue, void *to, int64_t bytes) {
    return copy(queue, to, NULL, bytes, ON_DEVICE);
}

static void forget(xj_device *device, void *recording) {
    Recorded *recorded = recording;
    if (!recorded) return;
    for (Item *item; (item = recorded->last); free(item)) {
        recorded->last = item->previous;
        free((void *)item->after);
        forget(device, item->parts[0]), forget(device, item->parts[1]);
    }
    free((void *)recorded->next.after);
    free(recorded);
}

static void *record(xj_device *device, Issue issue, void *context) {
    Recorded *recorded = calloc(1, sizeof *recorded);
    if (issue((Queue){device, recorded}, context) == XJ_OK) return recorded;
    forget(device, recorded);
    return NULL;
}

static xj_status record_conditional(Queue queue, const Conditional *c) {
    Item item = {.from = c->flag, .parts = {record(queue.device, c->issue, c->parts[0])}};
    if (!c->stop) item.parts[1] = record(queue.device, c->issue, c->parts[1]);
    xj_status status = add(queue, item);
    return item.parts[0] && (c->stop || item.parts[1]) ? status : XJ_INTERRUPTED;
}

static xj_status replay_item(xj_device *device, Item *item) {
    xj_status status = XJ_OK;
    if (item->done) return status;
    item->done = true;
    for (int i = 0; i < item->after_count && !status; i++) status = replay_item(device, item->after[i]);
    return status ?: perform(device, item);
}

static xj_status replay(Queue queue, void *recording) {
    const Recorded *recorded = recording;
    xj_status status = XJ_OK;
    for (Item *item = recorded->last; item; item = item->previous) item->done = false;
    for (Item *item = recorded->last; item && !status; item = item->previous)
        status = replay_item(queue.device, item);
    return status;
}

static xj_status perform(xj_device *device, const Item *item) {
    Queue queue = {device};
    if (item->dispatch.kernel) return emulator_launch(&item->dispatch);
    if (!item->parts[0])
        return item->from ? cpu_backend.copy(queue, item->to, item->from, item->bytes, ON_DEVICE)
                          : cpu_backend.zero(queue, item->to, item->bytes);
    const bool *flag = item->from;
    if (item->parts[1]) return replay(queue, item->parts[!*flag]);
    xj_status status = XJ_OK;
    for (unsigned interrupts = device->interrupts; *flag && !status && interrupts == device->interrupts;)
        status = replay(queue, item->parts[0]);
    return status;
}

void emulator_set_work(Backend *backend) {
    backend->launch = launch;
    backend->copy = copy;
    backend->zero = zero;
    backend->record = record;
    backend->record_conditional = record_conditional;
    backend->latest = latest;
    backend->follow = follow;
    backend->replay = replay;
    backend->forget = forget;
}
