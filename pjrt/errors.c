/* Errors, and the events that carry them. */
#include "pjrt/plugin.h"

#include <stdlib.h>
#include <string.h>

struct Error {
    const ErrorMethods *methods;
    ErrorCode code;
    const char *message;
};

static void destroy(Error *error) {
    if (error != no_memory()) free(error);
}

static void message_of(const Error *error, const char **text, size_t *length) {
    *length = strlen(*text = error->message);
}

static ErrorCode code_of(const Error *error) { return error->code; }

static const ErrorMethods methods = {sizeof methods, sizeof(Error),       NULL, destroy, message_of,
                                     code_of,        (Function)do_nothing};

Error *do_nothing(void *arguments) { return (void)arguments, NULL; }

Error *no_memory(void) {
    static Error error = {&methods, CODE_RESOURCE_EXHAUSTED, "out of host memory"};
    return &error;
}

Error *error_new(ErrorCode code, const char *message) {
    size_t bytes = strlen(message) + 1;
    Error *error = malloc(sizeof *error + bytes);
    if (error) *error = (Error){&methods, code, memcpy(error + 1, message, bytes)};
    return error ?: no_memory();
}

Error *error_of(xj_status status) {
    static const ErrorCode codes[XJ_INTERNAL] = {[XJ_INVALID_ARGUMENT] = CODE_INVALID_ARGUMENT,
                                                 [XJ_INVALID_PROGRAM] = CODE_INVALID_ARGUMENT,
                                                 [XJ_UNSUPPORTED] = CODE_UNIMPLEMENTED,
                                                 [XJ_LIMIT_EXCEEDED] = CODE_RESOURCE_EXHAUSTED,
                                                 [XJ_OUT_OF_MEMORY] = CODE_RESOURCE_EXHAUSTED,
                                                 [XJ_UNAVAILABLE] = CODE_UNAVAILABLE,
                                                 [XJ_INTERRUPTED] = CODE_CANCELLED};
    if (!status) return NULL;
    return error_new(status < XJ_INTERNAL && codes[status] ? codes[status] : CODE_INTERNAL, xj_last_error());
}

ANSWER(error_destroy, Error, destroy(self))
ANSWER(error_message, Error, query->list = ((List){self->message, strlen(self->message)}))
ANSWER(error_code, Error, query->number = self->code)

/* An event is the error that it ended with; this one, if none. */
static Error success;

Event *event_of(Error *error) { return (Event *)(error ?: &success); }

static Error *outcome(const void *event) {
    const Error *error = event;
    return error == &success ? NULL : error_new(error->code, error->message);
}

ANSWER(event_destroy, Error, destroy(self == &success ? NULL : self))
ANSWER(event_is_ready, Event, query->flag = true)

static Error *event_error(Query *query) { return outcome(query->self); }

static Error *event_on_ready(OnReadyArgs *args) {
    args->callback(outcome(args->event), args->user);
    return NULL;
}

void serve_errors(Api *api) {
    SERVE(ERROR_DESTROY, error_destroy);
    SERVE(ERROR_MESSAGE, error_message);
    SERVE(ERROR_GET_CODE, error_code);
    SERVE(ERROR_FOR_EACH_PAYLOAD, do_nothing);
    SERVE(EVENT_DESTROY, event_destroy);
    SERVE(EVENT_IS_READY, event_is_ready);
    SERVE(EVENT_ERROR, event_error);
    SERVE(EVENT_AWAIT, event_error);
    SERVE(EVENT_ON_READY, event_on_ready);
}
