/* One run of a program: checks the caller's arrays, makes the missing outputs, and executes the plan. */
#include "runtime/files/host.h"
#include "runtime/frame.h"

typedef struct {
    xj_program *program;
    xj_array *const *inputs;
    xj_array **outputs;
    unsigned interrupts;
    xj_run_options options;
    StepTime *times;
} RunArgs;

static bool has_type(const xj_array *array, const Type *type) {
    return array->type.dtype == type->dtype && shape_equal(&array->type.shape, &type->shape);
}

xj_status array_check_device(const xj_array *array, const xj_device *device, const char *role,
                             const char *name) {
    if (!array) return set_error(XJ_INVALID_ARGUMENT, "the array for %s '%s' is NULL", role, name);
    if (array->device == device || (device->backend->host_memory && array->device->backend->host_memory))
        return XJ_OK;
    return set_error(XJ_INVALID_ARGUMENT,
                     "the array for %s '%s' belongs to another device (%s) than the program (%s): make both "
                     "with the same xj_device",
                     role, name, array->device->info.name, device->info.name);
}

static xj_status check_array(const xj_device *device, const xj_array *array, const PlanPort *port,
                             const char *role) {
    xj_status status = array_check_device(array, device, role, port->name);
    if (status || has_type(array, &port->type)) return status;
    return set_error(XJ_INVALID_ARGUMENT, "%s '%s' is %s, but its array is %s", role, port->name,
                     type_text(port->type.dtype, &port->type.shape).at,
                     type_text(array->type.dtype, &array->type.shape).at);
}

xj_status array_check_output(const xj_array *array, const xj_device *device, const PlanPort *port) {
    if (array->wrap.read_only)
        return set_error(XJ_INVALID_ARGUMENT, "the array for output '%s' is read-only", port->name);
    return check_array(device, array, port, "output");
}

static xj_status check_arrays(const RunArgs *request) {
    const xj_program *program = request->program;
    const Plan *plan = program->plan;
    xj_status status = XJ_OK;
    for (int i = 0; i < plan->inputs.count && !status; i++)
        status = check_array(program->device, request->inputs[i], &plan->inputs.at[i], "input");
    for (int i = 0; i < plan->outputs.count && !status; i++)
        if (request->outputs[i])
            status = array_check_output(request->outputs[i], program->device, &plan->outputs.at[i]);
    return status;
}

/* Fills in frame->given. */
static xj_status gather_addresses(const RunArgs *request, Frame *frame) {
    const Plan *plan = request->program->plan;
    for (int i = 0; i < plan->inputs.count; i++) frame->given[i] = request->inputs[i]->data;
    for (int i = 0; i < plan->outputs.count; i++) frame->made[i] = !request->outputs[i];
    for (int i = 0; i < plan->outputs.count; i++) {
        if (frame->made[i]) {
            xj_status status =
                array_allocate(frame->device, plan->outputs.at[i].type, "an output", &request->outputs[i]);
            if (status) return status;
        }
        frame->given[plan->inputs.count + i] = request->outputs[i]->data;
    }
    return XJ_OK;
}

/* Copies the staged ports among [from, to): inputs in, and outputs out. */
static xj_status copy_staged(const xj_program *program, const Binding *binding, int from, int to) {
    xj_status status = XJ_OK;
    for (int port = from; binding->staged && port < to && !status; port++) {
        void *given = binding->given[port];
        void *copy = binding->ports[port];
        bool input = port < program->plan->inputs.count;
        if (copy != given)
            status = queue_copy(device_queue(program->device), input ? copy : given, input ? given : copy,
                                port_bytes(program->plan, port), ON_DEVICE);
    }
    return status;
}

/* The work itself stays on the device's stream, so that one order holds for all of its memory. */
static xj_status run_bound(const RunArgs *request, Frame *frame, Binding *binding) {
    const xj_program *program = request->program;
    xj_device *device = program->device;
    Queue callers = {device, request->options.stream};
    int inputs = program->plan->inputs.count;
    xj_status status = callers.stream ? device->backend->order(callers, device->stream) : XJ_OK;
    if (!status) status = copy_staged(program, binding, 0, inputs);
    if (!status) status = execute(program, frame, binding, request->interrupts, request->times);
    if (!status) status = copy_staged(program, binding, inputs, frame->port_count);
    if (!status && callers.stream) status = device->backend->order(device_queue(device), callers.stream);
    if (!status && request->options.wait) status = queue_wait(device_queue(device));
    return status;
}

static xj_status run_in_frame(const RunArgs *request) {
    Frame *frame;
    Binding *binding = NULL;
    xj_status status = frame_take(request->program, &frame);
    if (status) return status;
    status = gather_addresses(request, frame);
    if (!status) status = frame_bind(request->program, frame, &binding);
    if (!status) status = run_bound(request, frame, binding);
    for (int i = 0; status && i < request->program->plan->outputs.count; i++) {
        if (!frame->made[i]) continue;
        xj_array_free(request->outputs[i]);
        request->outputs[i] = NULL;
    }
    frame_return(request->program, frame);
    return status;
}

/* Kernels take dense arrays, so a strided one goes through a copy. */
static void run_through_copies(Arena *arena, RunArgs request) {
    const Plan *plan = request.program->plan;
    xj_device *device = request.program->device;
    xj_array **inputs = array_slots(arena, plan->inputs.count),
             **outputs = array_slots(arena, plan->outputs.count);
    void *stream = request.options.stream;
    if (stream) fail_unless_ok(device->backend->order((Queue){device, stream}, device->stream));
    for (int i = 0; i < plan->inputs.count; i++)
        if (request.inputs[i]->strided)
            fail_unless_ok(array_dense_like(request.inputs[i], true, &inputs[i]));
        else
            inputs[i] = array_hold(request.inputs[i]);
    for (int i = 0; i < plan->outputs.count; i++)
        if (!request.outputs[i] || !request.outputs[i]->strided) outputs[i] = array_hold(request.outputs[i]);
    fail_unless_ok(run_in_frame(
        &(RunArgs){request.program, inputs, outputs, request.interrupts, .times = request.times}));
    for (int i = 0; i < plan->outputs.count; i++)
        if (request.outputs[i] && request.outputs[i]->strided)
            fail_unless_ok(
                copy_view(device, view_of(request.outputs[i]), view_of(outputs[i]), outputs[i]->type));
    if (stream) fail_unless_ok(device->backend->order(device_queue(device), stream));
    if (request.options.wait) fail_unless_ok(queue_wait(device_queue(device)));
    for (int i = 0; i < plan->outputs.count; i++)
        request.outputs[i] = request.outputs[i] ?: array_hold(outputs[i]);
}

static xj_status run_any(const RunArgs *request) {
    const Plan *plan = request->program->plan;
    bool strided = false;
    for (int i = 0; i < plan->inputs.count; i++) strided |= request->inputs[i]->strided;
    for (int i = 0; i < plan->outputs.count; i++)
        strided |= request->outputs[i] && request->outputs[i]->strided;
    if (!strided) return run_in_frame(request);
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        run_through_copies(arena, *request);
    }
    return status;
}

static xj_status run_request(RunArgs *request) {
    xj_device *device = request->program->device;
    request->interrupts = device->interrupts;
    xj_status status = check_arrays(request);
    if (!status) status = device_enter(device);
    if (status) return status;
    FloatMode callers = float_mode_set(STANDARD_FLOAT_MODE);
    status = run_any(request);
    float_mode_set(callers);
    device_leave(device);
    return status;
}

xj_status xj_run_with(xj_program *program, xj_array *const *inputs, int input_count, xj_array **outputs,
                      int output_count, const xj_run_options *options) {
    if (!program || (!inputs && input_count) || (!outputs && output_count))
        return set_error(XJ_INVALID_ARGUMENT, "xj_run: the program or a list of arrays is NULL");
    const Plan *plan = program->plan;
    if (input_count != plan->inputs.count || output_count != plan->outputs.count)
        return set_error(XJ_INVALID_ARGUMENT,
                         "the program has %d inputs and %d outputs, but was given %d and %d",
                         plan->inputs.count, plan->outputs.count, input_count, output_count);

    RunArgs request = {.program = program, .inputs = inputs, .outputs = outputs};
    xj_status status = options ? SIZED_READ(xj_run_options, &request.options, options) : XJ_OK;
    if (!status && request.options.stream && !program->device->backend->order)
        status = set_error(XJ_INVALID_ARGUMENT, "%s has no streams: leave `stream` NULL",
                           program->device->info.name);
    return status ? status : run_request(&request);
}

xj_status xj_run(xj_program *program, xj_array *const *inputs, int input_count, xj_array **outputs,
                 int output_count) {
    return xj_run_with(program, inputs, input_count, outputs, output_count, NULL);
}

xj_status program_time_steps(xj_program *program, xj_array *const *inputs, xj_array **outputs,
                             StepTime *times) {
    return run_request(&(RunArgs){program, inputs, outputs, .options.wait = true, .times = times});
}
