/* What the stand-in for cuDNN (cudnn.c) and the questions to the real one (cudnn_engines.c) share. */
#include "driver.h"
#include <stdint.h>

#define MAX_ENGINES 96
#define MAX_NOTES 32

/* cuDNN's numbers for its descriptors, for the types of their attributes, and for the attributes. */
enum { ENGINE = 2, CONFIG, HEURISTIC, PLAN, FORWARD = 10, BACKWARD_FILTER, BACKWARD_DATA, GRAPH = 15, ARGUMENTS,
       KERNEL_CACHE = 34, DEVICE = 38 };
enum { TYPE_HANDLE, TYPE_INT64 = 3, TYPE_MODE = 8, TYPE_NOTE = 11, TYPE_DESCRIPTOR = 15, TYPE_INT32 = 23, TYPE_CHAR };
enum { MODE_OF_HEURISTIC = 200, GRAPH_OF_HEURISTIC, HEURISTIC_RESULTS, DEVICE_OF_HEURISTIC = 204, ENGINE_OF_CONFIG = 300,
       WORKSPACE_OF_CONFIG = 303, CONFIG_OF_PLAN = 401, WORKSPACE_OF_PLAN, FORWARD_INPUT = 704, BACKWARD_DATA_INPUT = 710,
       BACKWARD_FILTER_INPUT = 716, OPERATIONS = 801, ENGINE_COUNT, DIMENSIONS = 902, GRAPH_OF_ENGINE = 1300, ENGINE_INDEX,
       NOTES_OF_ENGINE = 1303, JSON_OF_DEVICE = 2702 };
enum { NOT_SUPPORTED = 3000 };

/* One way to compute a graph. By its numerical notes, a bit for each, torch decides whether it will use it. */
typedef struct { int64_t workspace; uint32_t notes; } engine;

#pragma GCC visibility push(hidden)
extern struct real_cudnn {
  int (*create)(int type, void **made), (*finalize)(void *d), (*destroy)(void *d);
  int (*set)(void *d, int name, int type, int64_t count, const void *values);
  int (*get)(void *d, int name, int type, int64_t wanted, int64_t *found, void *values);
} real;
int has_real_cudnn(void);
int real_engines(void *graph, int is_convolution, engine *found);
#pragma GCC visibility pop
