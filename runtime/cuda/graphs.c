/* CUDA graphs, which replay many steps at the cost of one launch, with their loops and branches. */
#include "runtime/cuda/gpu.h"

/* On a stream of its own, as other threads go on using the device's. */
void *cuda_record(xj_device *device, Issue issue, void *context) {
    const Driver *driver = driver_of(device);
    CudaStream stream = NULL;
    if (!driver->cuGraphInstantiateWithFlags || driver->cuStreamCreate(&stream, STREAM_NON_BLOCKING))
        return NULL;
    CudaReplay replay = NULL;
    if (!driver->cuStreamBeginCapture(stream, CAPTURE_RELAXED)) {
        bool issued = issue((Queue){device, stream}, context) == XJ_OK;
        CudaGraph graph = NULL;
        if (!driver->cuStreamEndCapture(stream, &graph) && graph) {
            if (issued && driver->cuGraphInstantiateWithFlags(&replay, graph, 0)) replay = NULL;
            driver->cuGraphDestroy(graph);
        }
    }
    driver->cuStreamDestroy(stream);
    return replay;
}

xj_status cuda_latest(Queue queue, void **node) {
    const CudaNode *last = NULL;
    size_t count = 0;
    xj_status status = CUDA(queue.device, cuStreamGetCaptureInfo, queue.stream, &(unsigned){0}, NULL, NULL,
                            &last, NULL, &count);
    if (status || count != 1) return status ?: XJ_INTERNAL;
    *node = *last;
    return XJ_OK;
}

xj_status cuda_follow(Queue queue, void **nodes, int count) {
    return CUDA(queue.device, cuStreamUpdateCaptureDependencies, queue.stream, (CudaNode *)nodes, NULL, count,
                CAPTURE_SET_LAST);
}

xj_status cuda_replay(Queue queue, void *recording) {
    return CUDA(queue.device, cuGraphLaunch, recording, queue.stream);
}

void cuda_forget(xj_device *device, void *recording) {
    if (!cuda_enter_to_free(device)) return;
    driver_of(device)->cuGraphExecDestroy(recording);
    cuda_leave(device);
}

/* Sets a condition from a flag. For a loop, `stop` clears it; for a branch, the other condition is its
 * opposite. */
static const char setter_ptx[] =
    ".version 8.3\n.target sm_61\n.address_size 64\n"
    ".extern .func cudaGraphSetConditional(.param .b64 condition, .param .b32 value);\n"
    ".visible .entry set(.param .b64 first, .param .b64 second, .param .b64 flag, .param .b64 stop) {\n"
    "  .reg .b64 condition, address; .reg .b32 value, stopped; .reg .pred loops;\n"
    "  ld.param.b64 address, [flag]; ld.global.u8 value, [address];\n"
    "  ld.param.b64 address, [stop]; setp.ne.b64 loops, address, 0;\n"
    "  mov.b32 stopped, 0; @loops ld.volatile.global.u32 stopped, [address];\n"
    "  not.b32 stopped, stopped; and.b32 value, value, stopped;\n"
    "  ld.param.b64 condition, [first]; call cudaGraphSetConditional, (condition, value);\n"
    "  @loops ret;\n"
    "  xor.b32 value, value, 1;\n"
    "  ld.param.b64 condition, [second]; call cudaGraphSetConditional, (condition, value);\n"
    "  ret;\n"
    "}\n";

static xj_status set_conditions(Queue queue, const Conditional *c, CudaCondition *conditions) {
    Gpu *gpu = gpu_of(queue.device);
    CudaFunction setter = NULL;
    pthread_mutex_lock(&gpu->calls);
    xj_status status = gpu->setter ? XJ_OK : CUDA(queue.device, cuModuleLoadData, &gpu->setter, setter_ptx);
    pthread_mutex_unlock(&gpu->calls);
    if (!status) status = CUDA(queue.device, cuModuleGetFunction, &setter, gpu->setter, "set");
    void *parameters[] = {&conditions[0], &conditions[1], (void *)&c->flag, (void *)&c->stop};
    return status ? status
                  : CUDA(queue.device, cuLaunchKernel, setter, 1, 1, 1, 1, 1, 1, 0, queue.stream, parameters,
                         NULL);
}

/* Adds a node after all that the stream has recorded, and gives its empty body. */
static xj_status add_conditional(Queue queue, unsigned kind, CudaCondition condition, CudaGraph *body) {
    xj_device *device = queue.device;
    ConditionalNode parameters = {
        NODE_CONDITIONAL, {0}, condition, kind, 1, .context = gpu_of(device)->context};
    CudaGraph graph = NULL;
    const CudaNode *last = NULL;
    size_t count = 0;
    CudaNode node = NULL;
    xj_status status =
        CUDA(device, cuStreamGetCaptureInfo, queue.stream, &(unsigned){0}, NULL, &graph, &last, NULL, &count);
    if (!status) status = CUDA(device, cuGraphAddNode, &node, graph, last, NULL, count, (void *)&parameters);
    if (status) return status;
    *body = parameters.bodies[0];
    return cuda_follow(queue, (void **)&node, 1);
}

static xj_status record_part(xj_device *device, CudaGraph body, const Conditional *c, int part,
                             CudaCondition *conditions) {
    CudaStream stream = NULL;
    xj_status status = CUDA(device, cuStreamCreate, &stream, STREAM_NON_BLOCKING);
    if (status) return status;
    status = CUDA(device, cuStreamBeginCaptureToGraph, stream, body, NULL, NULL, 0, CAPTURE_RELAXED);
    if (!status) {
        status = c->issue((Queue){device, stream}, c->parts[part]);
        if (!status && c->stop) status = set_conditions((Queue){device, stream}, c, conditions);
        xj_status ended = CUDA(device, cuStreamEndCapture, stream, &body);
        if (!status) status = ended;
    }
    driver_of(device)->cuStreamDestroy(stream);
    return status;
}

/* A branch is two nodes, as only drivers from 12.8 on have one with two arms. */
xj_status cuda_record_conditional(Queue queue, const Conditional *c) {
    xj_device *device = queue.device;
    int parts = c->stop ? 1 : 2;
    CudaCondition conditions[2] = {0};
    CudaGraph graph = NULL, body = NULL;
    xj_status status =
        CUDA(device, cuStreamGetCaptureInfo, queue.stream, &(unsigned){0}, NULL, &graph, NULL, NULL, NULL);
    for (int i = 0; i < parts && !status; i++)
        status = CUDA(device, cuGraphConditionalHandleCreate, &conditions[i], graph, gpu_of(device)->context,
                      0, 0);
    if (!status) status = set_conditions(queue, c, conditions);
    for (int i = 0; i < parts && !status; i++) {
        status = add_conditional(queue, c->stop ? CONDITIONAL_WHILE : CONDITIONAL_IF, conditions[i], &body);
        if (!status) status = record_part(device, body, c, i, conditions);
    }
    return status;
}
