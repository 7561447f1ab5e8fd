/* Asks the real cuDNN which engines it would choose for a graph. From 9.8 on, a device's description is enough for that. */
#include "cudnn.h"

enum { INSTANT = 0, FALLBACK = 2, MODE_A }; /* torch asks in the first two for a convolution, and in the last for attention. */

struct real_cudnn real;
static void *device;

static void load(void) {
  void *library = dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD), *made;
  if (!library) return;
  real = (struct real_cudnn){dlsym(library, "cudnnBackendCreateDescriptor"), dlsym(library, "cudnnBackendFinalize"),
                             dlsym(library, "cudnnBackendDestroyDescriptor"), dlsym(library, "cudnnBackendSetAttribute"),
                             dlsym(library, "cudnnBackendGetAttribute")};
  char json[1024];
  int length = snprintf(
      json, sizeof json,
      "{\"deviceName\":\"\",\"deviceVer\":%d,\"driverVer\":%d,\"multiProcessorCount\":%d,\"totalGlobalMem\":%zu,"
      "\"maxSharedMemoryPerBlock\":%d,\"maxSharedMemoryPerBlockOptin\":%d,\"reservedSharedMemoryPerBlock\":%d,"
      "\"maxCtasPerSM\":%d,\"maxThreadsPerSM\":%d,\"l2CacheSize\":%d,\"smClockRateKHz\":%d,\"memClockRateKHz\":%d,"
      "\"maxGridSize\":[2147483647,65535,65535],\"maxBlockSize\":[1024,1024,64],\"maxThreadsPerBlock\":1024,"
      "\"regsPerBlock\":65536,\"maxRegistersPerSM\":65536,\"warpSize\":32,\"supportCoopLaunch\":1,\"isTccDriver\":0,"
      "\"pciDeviceId\":0,\"cudaDeviceId\":0}",
      10 * capability(), cuda_version(), attribute(PROCESSORS), capacity(), attribute(SHARED_PER_BLOCK),
      attribute(SHARED_OPT_IN), capability() >= 80 ? 1024 : 0, attribute(BLOCKS_PER_PROCESSOR),
      attribute(THREADS_PER_PROCESSOR), attribute(L2), attribute(CLOCK), attribute(MEMORY_CLOCK));
  if (!real.create(DEVICE, &made) && !real.set(made, JSON_OF_DEVICE, TYPE_CHAR, length + 1, json) && !real.finalize(made))
    device = made;
}

int has_real_cudnn(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  return device != 0;
}

static uint32_t notes_of(void *config) {
  void *its_engine;
  int notes[MAX_NOTES];
  int64_t count = 0;
  uint32_t bits = 0;
  real.create(ENGINE, &its_engine);
  if (!real.get(config, ENGINE_OF_CONFIG, TYPE_DESCRIPTOR, 1, &count, &its_engine) &&
      !real.get(its_engine, NOTES_OF_ENGINE, TYPE_NOTE, MAX_NOTES, &count, notes))
    while (count--) bits |= 1u << notes[count];
  real.destroy(its_engine);
  return bits;
}

static int ask(void *graph, int mode, engine *found, int most) {
  void *heuristic, *configs[MAX_ENGINES];
  int64_t count = 0, one;
  int n = 0;
  real.create(HEURISTIC, &heuristic);
  for (int i = 0; i < most; i++) real.create(CONFIG, &configs[i]);
  if (real.set(heuristic, GRAPH_OF_HEURISTIC, TYPE_DESCRIPTOR, 1, &graph) ||
      real.set(heuristic, MODE_OF_HEURISTIC, TYPE_MODE, 1, &mode) ||
      real.set(heuristic, DEVICE_OF_HEURISTIC, TYPE_DESCRIPTOR, 1, &device) || real.finalize(heuristic) ||
      real.get(heuristic, HEURISTIC_RESULTS, TYPE_DESCRIPTOR, most, &count, configs))
    count = 0;
  for (int i = 0; i < most; i++) {
    if (i < count && !real.get(configs[i], WORKSPACE_OF_CONFIG, TYPE_INT64, 1, &one, &found[n].workspace))
      found[n++].notes = notes_of(configs[i]);
    real.destroy(configs[i]);
  }
  real.destroy(heuristic);
  return n;
}

/* In cuDNN's order of preference. For attention torch takes the first, and tries no other if its workspace does not fit. */
int real_engines(void *graph, int is_convolution, engine *found) {
  if (!is_convolution) return ask(graph, MODE_A, found, 1);
  int n = ask(graph, INSTANT, found, MAX_ENGINES * 2 / 3);
  return n + ask(graph, FALLBACK, found + n, MAX_ENGINES / 3);
}

/* cuDNN names no engine that it compiles at run time unless the driver has these. It calls none of them for a size. */
#define REFUSED(name) int name() { return 801; /* CUDA_ERROR_NOT_SUPPORTED */ }
REFUSED(cuCtxPopCurrent) REFUSED(cuCtxPushCurrent) REFUSED(cuDevicePrimaryCtxRelease) REFUSED(cuDevicePrimaryCtxReset)
REFUSED(cuKernelGetAttribute) REFUSED(cuKernelSetAttribute) REFUSED(cuLibraryGetKernel) REFUSED(cuLibraryLoadData)
REFUSED(cuLibraryLoadFromFile) REFUSED(cuLibraryUnload) REFUSED(cuLinkAddData) REFUSED(cuLinkAddData_v2)
REFUSED(cuLinkAddFile_v2) REFUSED(cuLinkComplete) REFUSED(cuLinkCreate) REFUSED(cuLinkCreate_v2) REFUSED(cuLinkDestroy)
REFUSED(cuMemcpyDtoH_v2) REFUSED(cuModuleGetGlobal_v2) REFUSED(cuModuleLoadFatBinary)
REFUSED(cuOccupancyMaxPotentialClusterSize) REFUSED(cuStreamGetCtx) REFUSED(cuStreamSynchronize)
CUresult cuGetErrorName(CUresult error, const char **text) { *text = "CUDA_ERROR_SIMULATED"; return CUDA_SUCCESS; }
