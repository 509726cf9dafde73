/* One run of a program: checks the caller's arrays, makes the missing outputs, and executes the plan. */
#include "runtime/frame.h"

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

static xj_status check_arrays(const Run *run) {
    const xj_program *program = run->program;
    const Plan *plan = program->plan;
    xj_status status = XJ_OK;
    for (int i = 0; i < plan->inputs.count && !status; i++)
        status = check_array(program->device, run->inputs[i], &plan->inputs.at[i], "input");
    for (int i = 0; i < plan->outputs.count && !status; i++)
        if (run->outputs[i])
            status = array_check_output(run->outputs[i], program->device, &plan->outputs.at[i]);
    return status;
}

static void *dense_address(const xj_array *array) { return array->strided ? NULL : array->data; }

/* Makes the missing outputs, and fills in frame->given. */
static xj_status gather_addresses(const Run *run) {
    const Plan *plan = run->program->plan;
    Frame *frame = run->frame;
    for (int i = 0; i < plan->inputs.count; i++) frame->given[i] = dense_address(run->inputs[i]);
    for (int i = 0; i < plan->outputs.count; i++) frame->made[i] = !run->outputs[i];
    for (int i = 0; i < plan->outputs.count; i++) {
        if (frame->made[i]) {
            xj_status status =
                array_allocate(frame->device, plan->outputs.at[i].type, "an output", &run->outputs[i]);
            if (status) return status;
        }
        frame->given[plan->inputs.count + i] = dense_address(run->outputs[i]);
    }
    return XJ_OK;
}

/* Copies the staged ports among [from, to): inputs in, and outputs out. */
static xj_status copy_staged(const Run *run, Queue queue, int from, int to) {
    xj_status status = XJ_OK;
    for (int port = from; run->binding->staged && port < to && !status; port++) {
        if (run->binding->ports[port] == run->binding->given[port]) continue;
        int output = port - run->program->plan->inputs.count;
        const xj_array *array = output < 0 ? run->inputs[port] : run->outputs[output];
        View own = view_of(array), copy = {run->binding->ports[port], shape_strides(&array->type.shape)};
        status = queue_copy_view(queue, output < 0 ? copy : own, output < 0 ? own : copy, array->type);
    }
    return status;
}

/* The work itself stays on the device's stream, so that one order holds for all of its memory. */
static xj_status run_bound(const Run *run) {
    xj_device *device = run->program->device;
    Queue queue = device_queue(device), callers = {device, run->options.stream};
    int inputs = run->program->plan->inputs.count;
    xj_status status = callers.stream ? device->backend->order(callers, queue.stream) : XJ_OK;
    if (!status) status = copy_staged(run, queue, 0, inputs);
    if (!status) status = execute(run);
    if (!status) status = copy_staged(run, queue, inputs, run->frame->port_count);
    if (!status && callers.stream) status = device->backend->order(queue, callers.stream);
    if (!status && run->options.wait) status = queue_wait(queue);
    return status;
}

static xj_status run_in_frame(Run *run) {
    xj_status status = frame_take(run->program, &run->frame);
    if (status) return status;
    status = gather_addresses(run) ?: frame_bind(run->program, run->frame, &run->binding) ?: run_bound(run);
    for (int i = 0; status && i < run->program->plan->outputs.count; i++) {
        if (!run->frame->made[i]) continue;
        xj_array_free(run->outputs[i]);
        run->outputs[i] = NULL;
    }
    frame_return(run->program, run->frame);
    return status;
}

static xj_status check_and_run(Run *run) {
    xj_device *device = run->program->device;
    run->interrupts = device->interrupts;
    xj_status status = check_arrays(run) ?: device_enter(device);
    if (status) return status;
    FloatMode callers = float_mode_set(STANDARD_FLOAT_MODE);
    status = run_in_frame(run);
    float_mode_set(callers);
    return device_leave_with(device, status);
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

    Run run = {.program = program, .inputs = inputs, .outputs = outputs};
    xj_status status = options ? SIZED_READ(xj_run_options, &run.options, options) : XJ_OK;
    if (!status && run.options.stream && !program->device->backend->order)
        status = set_error(XJ_INVALID_ARGUMENT, "%s has no streams: leave `stream` NULL",
                           program->device->info.name);
    return status ? status : check_and_run(&run);
}

xj_status xj_run(xj_program *program, xj_array *const *inputs, int input_count, xj_array **outputs,
                 int output_count) {
    return xj_run_with(program, inputs, input_count, outputs, output_count, NULL);
}

xj_status program_time_steps(xj_program *program, xj_array *const *inputs, xj_array **outputs,
                             StepTime *times) {
    return check_and_run(&(Run){program, inputs, outputs, .options.wait = true, .times = times});
}
