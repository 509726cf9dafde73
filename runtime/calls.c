/* Sends each call to its library or the user's function, through host memory where the device cannot
 * make it. */
#include "runtime/calls.h"

#include <stdlib.h>
#include <string.h>

static const Type *argument_type(const Call *call, int index) {
    return index < call->operand_count ? &call->operands[index] : &call->results[index - call->operand_count];
}

static xj_status call_bound(const Call *call, const void *const *operands, void *const *results) {
    Custom custom = call->attrs->custom;
    if (!custom->bound)
        return set_error(
            XJ_UNSUPPORTED,
            "the run reached the custom call @%s, which xjit does not know: bind a function to that "
            "name in xj_load_options%s",
            custom->name,
            strstr(custom->name, "_python_")
                ? ". It calls back into Python: to print, or to raise an error that the program found"
                : "");
    int first_result = call->operand_count, count = first_result + call->result_count;
    xj_host_array *arrays = heap_alloc((count + 1) * sizeof *arrays);
    if (!arrays) return XJ_OUT_OF_MEMORY;
    for (int i = 0; i < count; i++)
        arrays[i] = (xj_host_array){argument_type(call, i)->dtype, argument_type(call, i)->shape,
                                    i < first_result ? (void *)operands[i] : results[i - first_result]};
    xj_host_call given = {sizeof given, custom->name,          custom->config, custom->config_bytes - 1,
                          arrays,       arrays + first_result, first_result,   call->result_count};
    const char *problem = custom->bound(&given, custom->user);
    xj_status status =
        problem ? set_error(XJ_DEVICE_ERROR, "the custom call @%s failed: %s", custom->name, problem) : XJ_OK;
    free(arrays);
    return status;
}

xj_status call_on_host(const Call *call, const void *const *operands, void *const *results, Pool *pool) {
    if (op_class(call->op) == CLASS_LINALG) return solver_on_host(call, operands, results, pool);
    if (call->op != OP_CUSTOM_CALL) return ranks_on_host(call, operands, results);
    Custom custom = call->attrs->custom;
    if (is_print(call->attrs)) return print_on_host(call, operands);
    if (custom->config) return call_bound(call, operands, results);
    int code = custom->function(operands, results, custom->user);
    return code
               ? set_error(XJ_DEVICE_ERROR, "the custom call '%s' failed: it returned %d", custom->name, code)
               : XJ_OK;
}

static int64_t argument_bytes(const Call *call, int index) {
    const Type *type = argument_type(call, index);
    return type_bytes(type->dtype, &type->shape);
}

static xj_status call_through_host(Queue queue, const Call *call, const void *const *operands,
                                   void *const *results) {
    enum { ALIGNMENT = 64 };
    int first_result = call->operand_count;
    int count = first_result + call->result_count;
    int64_t list_bytes = round_up((count + 1) * (int64_t)sizeof(void *), ALIGNMENT);
    int64_t bytes = list_bytes;
    for (int i = 0; i < count; i++) bytes += round_up(argument_bytes(call, i), ALIGNMENT);
    void **copies = heap_alloc_aligned(bytes);
    if (!copies) return XJ_OUT_OF_MEMORY;

    xj_status status = XJ_OK;
    char *next = (char *)copies + list_bytes;
    for (int i = 0; i < count; i++) {
        copies[i] = next;
        next += round_up(argument_bytes(call, i), ALIGNMENT);
        if (!status && i < first_result)
            status = queue_copy(queue, copies[i], operands[i], argument_bytes(call, i), TO_HOST);
    }
    if (!status)
        status = call_on_host(call, (const void *const *)copies, copies + first_result, queue.device->pool);
    for (int i = first_result; i < count && !status; i++)
        status = queue_copy(queue, results[i - first_result], copies[i], argument_bytes(call, i), TO_DEVICE);
    free((void *)copies);
    return status;
}

xj_status call_on_device(Queue queue, const Call *call, const void *const *operands, void *const *results) {
    xj_device *device = queue.device;
    bool host_only = call->op == OP_CUSTOM_CALL || call->op == OP_GEEV || call->op == OP_GEQP3;
    if (device->backend->call && !host_only) {
        bool declined = false;
        xj_status status = device->backend->call(queue, call, operands, results, &declined);
        if (!declined) return status;
        if (!atomic_exchange(&device->warned_of_staging, true))
            warn_user("running %s on the host instead of %s: %s", op_info[call->op].name, device->info.name,
                      xj_last_error());
    }
    if (device->backend->host_memory) return call_on_host(call, operands, results, device->pool);
    return call_through_host(queue, call, operands, results);
}
