/* The part of PJRT's C interface that the plug-in serves, declared here so that building needs no XLA.
 *
 * Each function takes a pointer to its arguments and results, and returns an error or NULL. Those structs
 * only grow at the end, so each is declared as far as it is used. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PJRT_MAJOR = 0, PJRT_MINOR = 104 };

/* Places in the table of functions. */
// clang-format off
enum {
    ERROR_DESTROY, ERROR_MESSAGE, ERROR_GET_CODE, PLUGIN_INITIALIZE, PLUGIN_ATTRIBUTES,
    EVENT_DESTROY, EVENT_IS_READY, EVENT_ERROR, EVENT_AWAIT, EVENT_ON_READY,
    CLIENT_CREATE, CLIENT_DESTROY, CLIENT_PLATFORM_NAME, CLIENT_PROCESS_INDEX, CLIENT_PLATFORM_VERSION,
    CLIENT_DEVICES, CLIENT_ADDRESSABLE_DEVICES, CLIENT_LOOKUP_DEVICE, CLIENT_LOOKUP_ADDRESSABLE_DEVICE,
    CLIENT_ADDRESSABLE_MEMORIES, CLIENT_COMPILE, CLIENT_BUFFER_FROM_HOST = 22,
    DESCRIPTION_ID, DESCRIPTION_PROCESS_INDEX, DESCRIPTION_ATTRIBUTES, DESCRIPTION_KIND,
    DESCRIPTION_DEBUG_STRING, DESCRIPTION_TO_STRING,
    DEVICE_DESCRIPTION, DEVICE_IS_ADDRESSABLE, DEVICE_HARDWARE_ID, DEVICE_MEMORIES, DEVICE_DEFAULT_MEMORY,
    DEVICE_MEMORY_STATS, MEMORY_ID, MEMORY_KIND, MEMORY_DEBUG_STRING, MEMORY_TO_STRING, MEMORY_DEVICES,
    EXECUTABLE_DESTROY, EXECUTABLE_NAME, EXECUTABLE_REPLICAS, EXECUTABLE_PARTITIONS, EXECUTABLE_OUTPUTS,
    EXECUTABLE_OUTPUT_MEMORY_KINDS = 47,
    LOADED_DESTROY = 50, LOADED_EXECUTABLE, LOADED_DEVICES, LOADED_IS_DELETED = 54, LOADED_EXECUTE,
    BUFFER_DESTROY = 58, BUFFER_TYPE, BUFFER_DIMENSIONS, BUFFER_UNPADDED_DIMENSIONS, BUFFER_DYNAMIC_DIMENSIONS,
    BUFFER_BYTES = 64, BUFFER_DEVICE, BUFFER_MEMORY, BUFFER_DELETE, BUFFER_IS_DELETED, BUFFER_COPY_TO_DEVICE,
    BUFFER_TO_HOST, BUFFER_IS_ON_CPU, BUFFER_READY_EVENT, BUFFER_UNSAFE_POINTER, BUFFER_HOLD, BUFFER_RELEASE,
    BUFFER_DATA, BUFFER_COPY_TO_MEMORY = 92, MEMORY_KIND_ID = 97, LOADED_DEVICE_ASSIGNMENT = 117,
    DEVICE_ATTRIBUTES = 128, LOADED_LOGICAL_IDS = 130, ERROR_FOR_EACH_PAYLOAD = 132,
    EXECUTABLE_PARAMETER_MEMORY_KINDS = 134, FUNCTION_COUNT
};
// clang-format on

typedef enum {
    CODE_CANCELLED = 1,
    CODE_INVALID_ARGUMENT = 3,
    CODE_RESOURCE_EXHAUSTED = 8,
    CODE_UNIMPLEMENTED = 12,
    CODE_INTERNAL,
    CODE_UNAVAILABLE
} ErrorCode;

typedef struct Error Error;
typedef struct Event Event;
typedef struct Client Client;
typedef struct Buffer Buffer;
typedef struct Executable Executable;

typedef struct {
    size_t size;
    void *extensions;
} Header;

typedef void (*Function)(void);

typedef struct {
    Header header, version_header;
    int major, minor;
    Function functions[FUNCTION_COUNT];
} Api;

/* An error begins with a pointer to these. */
typedef struct {
    size_t size, instance_size;
    void *extensions;
    void (*destroy)(Error *error);
    void (*message)(const Error *error, const char **text, size_t *length);
    ErrorCode (*code)(const Error *error);
    Function for_each_payload;
} ErrorMethods;

typedef struct {
    Header header;
    const char *name;
    size_t name_length;
    enum { VALUE_INTEGER = 1, VALUE_INTEGERS } kind;
    union {
        int64_t integer;
        const int64_t *integers;
    };
    size_t count;
} NamedValue;

/* Text, or an array. */
typedef struct {
    const void *at;
    size_t count;
} List;

/* Most functions ask one thing of one object. */
typedef struct {
    Header header;
    void *self;
    union {
        bool flag;
        int number;
        size_t count;
        void *object;
        List list;
    };
} Query;

/* Lends bytes, which the caller then gives back. */
typedef struct {
    Header header;
    void *self;
    List list;
    void *loan;
    Function give_back;
} LoanArgs;

typedef struct {
    Header header;
    List attributes;
} PluginAttributesArgs;

typedef struct {
    Header header;
    Event *event;
    void (*callback)(Error *error, void *user);
    void *user;
} OnReadyArgs;

typedef struct {
    Header header;
    const NamedValue *options;
    size_t option_count;
    void *store_callbacks[4];
    Client *client;
} CreateArgs;

typedef struct {
    Header header;
    Client *client;
    int id;
    void *device;
} LookupArgs;

typedef struct {
    Header header;
    Client *client;
    int64_t in_use;
    struct {
        int64_t value;
        bool known;
    } peak, allocations, largest, limit, reserved, peak_reserved, reservable, largest_free, pool, peak_pool;
} MemoryStatsArgs;

typedef struct {
    Header header;
    Client *client;
    const void *data;
    int type;
    const int64_t *dims;
    size_t rank;
    const int64_t *byte_strides;
    size_t stride_count;
    int semantics;
    void *device, *memory, *layout;
    Event *done;
    Buffer *buffer;
} FromHostArgs;

typedef struct {
    Header header;
    Buffer *buffer;
    void *layout;
    void *data; /* NULL asks for the size */
    size_t bytes;
    Event *done;
} ToHostArgs;

typedef struct {
    Header header;
    Buffer *buffer;
    void *destination;
    Buffer *copy;
} CopyArgs;

typedef struct {
    Header header;
    Client *client;
    const struct {
        Header header;
        List code, format;
    } *program;
    List options;
    Executable *executable;
} CompileArgs;

typedef struct {
    Header header;
    Executable *executable;
    size_t count;
    const char *const *kinds;
    const size_t *lengths;
} MemoryKindsArgs;

typedef struct {
    Header header;
    Executable *executable;
    const struct {
        Header header;
        void *sends, *receives;
        size_t send_count, receive_count;
        int launch_id;
        const int64_t *kept; /* inputs that may not be donated */
        size_t kept_count;
    } *options;
    Buffer *const *const *inputs; /* these and the next two, for each device */
    size_t device_count, input_count;
    Buffer **const *outputs;
    Event **done; /* may be NULL */
} ExecuteArgs;
