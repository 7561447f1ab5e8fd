/* cuDNN's graph interface, for convolutions and attention. Torch takes its usual paths, and so makes its usual tensors.
 *
 * A graph has one engine with no workspace, unless SIMGPU_CUDNN_WORKSPACES says otherwise. README.md has its values.
 */
#include "cudnn.h"

#define OK(name) int name() { return 0; }
/* In a rehearsal, a convolution's workspace has an odd size above this, by which it is known in the allocator's trace. */
#define LEAST_MARKED_BYTES 65536

typedef struct choice {
  int count, is_listed; /* Listed: torch is refused each engine that it tries, until one more that follows them all. */
  engine engines[MAX_ENGINES + 1];
  char was_tried[MAX_ENGINES];
  struct choice *earlier;
} choice;

/* A convolution's input size is handed on from tensor to graph, and the graph's choice from there to the plan. */
typedef struct { int type, is_convolution; int64_t bytes, engine; void *real; choice *choice; } descriptor;

static choice only_one = {.count = 1}, *last_listed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static const char *workspaces(void) { return getenv("SIMGPU_CUDNN_WORKSPACES") ? getenv("SIMGPU_CUDNN_WORKSPACES") : ""; }
static int asks_cudnn(void) { return !strcmp(workspaces(), "real") || !strcmp(workspaces(), "least"); }

static choice *choice_for(const descriptor *graph) {
  choice found = {0};
  if (asks_cudnn()) {
    if (graph->real) found.count = real_engines(graph->real, graph->is_convolution, found.engines);
  } else if (graph->is_convolution) {
    for (char *end, *text = (char *)workspaces(); *text && found.count < MAX_ENGINES; text = *end ? end + 1 : end)
      found.engines[found.count++].workspace = graph->bytes * strtod(text, &end);
  }
  if (!found.count) return &only_one;
  found.is_listed = graph->is_convolution && !strcmp(workspaces(), "least");
  found.count += found.is_listed;
  return memcpy(malloc(sizeof found), &found, sizeof found);
}

/* The sizes that torch falls back through, each less than the one before. */
static int sizes_of(const choice *c, int64_t *sizes) {
  int n = 0;
  for (int i = 0; i < c->count - 1; i++)
    if (c->was_tried[i] && (!n || c->engines[i].workspace < sizes[n - 1])) sizes[n++] = c->engines[i].workspace;
  return n;
}

static int finalize_listed_plan(choice *c, int tried) {
  static int64_t marked;
  int64_t sizes[MAX_ENGINES];
  if (tried < c->count - 1) return c->was_tried[tried] = 1, NOT_SUPPORTED;
  int n = sizes_of(c, sizes);
  if (!n || c->engines[tried].workspace) return 0;
  pthread_mutex_lock(&lock);
  c->engines[tried].workspace = (sizes[n - 1] | 1) + LEAST_MARKED_BYTES + 2 * marked++;
  c->earlier = last_listed, last_listed = c;
  pthread_mutex_unlock(&lock);
  return 0;
}

/* Through ctypes: if a block of so many bytes is a marked workspace, the sizes that torch would try in its place. */
int simgpu_workspaces(int64_t bytes, int64_t *sizes) {
  for (choice *c = last_listed; c; c = c->earlier)
    if (c->engines[c->count - 1].workspace == bytes) return sizes_of(c, sizes);
  return 0;
}

int cudnnCreate(void **handle) { *handle = (void *)16; return 0; }
OK(cudnnDestroy) OK(cudnnSetStream)
int cudnnGetStream(void *handle, void **stream) { *stream = 0; return 0; }
int simgpu_launch(void);
int cudnnBackendExecute() { return simgpu_launch(); }

/* All that describes a graph is also told to the real cuDNN. If that refuses any of it, the graph has no workspace. */
static void drop_real(descriptor *d) {
  if (d->real) real.destroy(d->real);
  d->real = 0;
}

static void set_real(descriptor *d, int name, int type, int64_t count, const void *values) {
  void *others[type == TYPE_DESCRIPTOR && count ? count : 1];
  for (int i = 0; type == TYPE_DESCRIPTOR && i < count; i++) {
    const descriptor *other = ((descriptor *const *)values)[i];
    if (!(others[i] = other ? other->real : 0) && other) return drop_real(d);
  }
  if (real.set(d->real, name, type, count, type == TYPE_DESCRIPTOR ? others : values)) drop_real(d);
}

int cudnnBackendCreateDescriptor(int type, descriptor **made) {
  descriptor *d = *made = calloc(1, sizeof *d);
  d->type = type, d->is_convolution = type >= FORWARD && type <= BACKWARD_DATA, d->choice = &only_one;
  int describes_a_graph = (type < ENGINE || type > PLAN) && type != ARGUMENTS && type != KERNEL_CACHE;
  if (describes_a_graph && asks_cudnn() && has_real_cudnn() && real.create(type, &d->real)) d->real = 0;
  return 0;
}

int cudnnBackendDestroyDescriptor(descriptor *d) {
  if (d) drop_real(d);
  free(d);
  return 0;
}

int cudnnBackendFinalize(descriptor *d) {
  if (d->real && real.finalize(d->real)) drop_real(d);
  if (d->type == GRAPH) d->choice = choice_for(d);
  return d->type == PLAN && d->choice->is_listed ? finalize_listed_plan(d->choice, d->engine) : 0;
}

int cudnnBackendSetAttribute(descriptor *d, int name, int type, int64_t count, const void *values) {
  descriptor *const *others = values;
  if (d->real && type != TYPE_HANDLE) set_real(d, name, type, count, values);
  switch (name) {
    case DIMENSIONS:
      d->bytes = 4; /* whatever the type */
      for (int i = 0; i < count; i++) d->bytes *= ((const int64_t *)values)[i];
      break;
    case FORWARD_INPUT: case BACKWARD_DATA_INPUT: case BACKWARD_FILTER_INPUT: case OPERATIONS:
      for (int i = 0; i < count; i++) d->bytes += others[i]->bytes, d->is_convolution |= others[i]->is_convolution;
      break;
    case ENGINE_INDEX: d->engine = *(const int64_t *)values % d->choice->count; break;
    case GRAPH_OF_HEURISTIC: case GRAPH_OF_ENGINE: case ENGINE_OF_CONFIG: case CONFIG_OF_PLAN:
      d->choice = others[0]->choice, d->engine = others[0]->engine;
      break;
  }
  return 0;
}

int cudnnBackendGetAttribute(descriptor *d, int name, int type, int64_t wanted, int64_t *found, void *values) {
  descriptor **others = values;
  const engine *its = &d->choice->engines[d->engine];
  int64_t n = type == TYPE_INT64 || name == ENGINE_OF_CONFIG;
  if (!values) wanted = 0;
  if (wanted && type == TYPE_INT64) *(int64_t *)values = 0;
  if (wanted && type == TYPE_INT32) *(int32_t *)values = 0;
  if (name == HEURISTIC_RESULTS) n = wanted && wanted < d->choice->count ? wanted : d->choice->count;
  if (name == NOTES_OF_ENGINE && !wanted) n = __builtin_popcount(its->notes);
  if (wanted) switch (name) {
    case HEURISTIC_RESULTS:
      for (int i = 0; i < n; i++) others[i]->choice = d->choice, others[i]->engine = i;
      break;
    case NOTES_OF_ENGINE:
      for (int note = 0; note < MAX_NOTES && n < wanted; note++)
        if (its->notes >> note & 1) ((int *)values)[n++] = note;
      break;
    case ENGINE_OF_CONFIG: case CONFIG_OF_PLAN: others[0]->choice = d->choice, others[0]->engine = d->engine; break;
    case ENGINE_COUNT: *(int64_t *)values = d->choice->count; break;
    case ENGINE_INDEX: *(int64_t *)values = d->engine; break;
    case WORKSPACE_OF_CONFIG: case WORKSPACE_OF_PLAN: *(int64_t *)values = its->workspace; break;
  }
  if (found) *found = n;
  return 0;
}
