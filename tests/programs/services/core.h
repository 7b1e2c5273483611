// What every service of the stand-in needs: a client, agents, contexts, listeners and buffers.
// VERSION is 10000 * major + 100 * minor + patch. Structures are spelled as words.
#pragma once
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t u64;
typedef uint32_t u32;

#define COUNT(array) (sizeof array / sizeof *array)
#define HANDLE(node) (100 + (node))

enum { CODE_OBJECT = 1, KERNEL_DISPATCH, MEMORY_COPY };

typedef struct {
  u64 context_thread_and_correlation[VERSION < 10000 ? 4 : 5];
  u32 kind, operation, phase;
  void* payload;
} Event;

typedef struct {
  u32 category, kind;
  void* payload;
} Record;

static struct {
  u64 context;
  u32 kind, operation;
  void (*tell)(Event, u64*, void*);
  void* data;
} listeners[16];

static struct {
  void (*deliver)(u64, u64, Record**, size_t, void*, u64);
  void* data;
  Record* records[256];
  size_t count;
} buffers[16];

static u64 listener_count, buffer_count, context_count, dispatch_buffer;
static _Atomic int is_started[16];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int (*request_id)(u64, u64, u32, u32, u64, u64*, void*);

static void tell(u32 kind, u32 operation, u32 phase, void* payload) {
  for (u64 i = 0, user_data; i < listener_count; i++) {
    if (listeners[i].kind == kind && listeners[i].operation == operation &&
        is_started[listeners[i].context]) {
      listeners[i].tell((Event){{0}, kind, operation, phase, payload}, &user_data,
                        listeners[i].data);
    }
  }
}

static void emplace(u64 buffer, u32 category, u32 kind, const void* payload, size_t bytes) {
  Record* record = malloc(sizeof *record + bytes);
  *record = (Record){category, kind, memcpy(record + 1, payload, bytes)};
  pthread_mutex_lock(&mutex);
  buffers[buffer].records[buffers[buffer].count++] = record;
  pthread_mutex_unlock(&mutex);
}

int rocprofiler_flush_buffer(u64 id) {
  pthread_mutex_lock(&mutex);
  buffers[id].deliver(0, id, buffers[id].records, buffers[id].count, buffers[id].data, 0);
  buffers[id].count = 0;
  return pthread_mutex_unlock(&mutex);
}

int rocprofiler_get_version(u32* major, u32* minor, u32* patch) {
  *major = VERSION / 10000, *minor = VERSION / 100 % 100, *patch = VERSION % 100;
  return 0;
}

const char* rocprofiler_get_status_string(int status) { return "refused"; }

typedef struct {
  size_t size;
  int (*initialise)(void*, void*);
  void (*finalise)(void);
} Client;

static Client* client;

int rocprofiler_force_configure(Client* (*configure)(u32, const char*, u32, u64*)) {
  u64 id[3];
  client = configure(VERSION, "", 0, id);
  return client->initialise(NULL, NULL) || atexit(client->finalise);
}

int rocprofiler_set_api_table(void) { return 0; }

int rocprofiler_query_available_agents(u32 version, int (*visit)(u32, u64**, size_t, void*),
                                       size_t size, void* data) {
  u64 agents[3][36] = {0}, *list[] = {agents[0], agents[1], agents[2]};
  for (int node = 0; node < 3; node++) agents[node][1] = HANDLE(node), agents[node][35] = node;
  return visit(version, list, 3, data);
}

int rocprofiler_create_context(u64* context) { return *context = ++context_count, 0; }

int rocprofiler_create_buffer(u64 context, size_t size, size_t watermark, u32 policy, void* deliver,
                              void* data, u64* id) {
  *id = ++buffer_count;
  buffers[*id].deliver = deliver, buffers[*id].data = data;
  return 0;
}

int rocprofiler_query_buffer_tracing_kind_name(u32 kind, const char** name, u64* length) {
  static const char* names[] = {"NONE", "CODE_OBJECT", "KERNEL_DISPATCH", "MEMORY_COPY"};
  return kind < COUNT(names) ? (*name = names[kind], 0) : 4;
}

int rocprofiler_query_callback_tracing_kind_name(u32 kind, const char** name, u64* length) {
  return rocprofiler_query_buffer_tracing_kind_name(kind, name, length);
}

int rocprofiler_configure_buffer_tracing_service(u64 context, u32 kind, u32* operations,
                                                 size_t count, u64 buffer) {
  if (kind == KERNEL_DISPATCH) dispatch_buffer = buffer;
  return 0;
}

int rocprofiler_configure_callback_tracing_service(u64 context, u32 kind, u32* operations,
                                                   size_t count, void* callback, void* data) {
  for (u64 i = 0; i < listener_count; i++) {
    if (listeners[i].context == context && listeners[i].kind == kind) return 15;
  }
  for (size_t i = 0; i < count; i++) {
    listeners[listener_count++] = (typeof(*listeners)){context, kind, operations[i], callback, data};
  }
  return 0;
}

int rocprofiler_configure_external_correlation_id_request_service(u64 context, u32* kinds,
                                                                  size_t count, void* callback) {
  return request_id = callback, 0;
}
