// The three functions through which the tracer attaches to HIP. scripted_hip.py plays the rest, to
// deliver records that no real HIP can be made to.
const char** function_names;
unsigned function_count;
void* tracer_callback;

const char* hipApiName(unsigned id) { return id < function_count ? function_names[id] : "unknown"; }
void hipRegisterTracerCallback(void* callback) { tracer_callback = callback; }
const char* hipKernelNameRefByPtr(const char* name, void* stream) { return (void)stream, name; }
