// Puts the simulated driver through the scenario that the first argument names.
#include <fcntl.h>
#include <hip/hip_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <future>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))
#define HIP(call) CHECK((call) == hipSuccess)

using Words = std::vector<std::string>;

extern "C" __global__ void plain() {}
extern "C" __global__ void sim_ns(unsigned long) {}

static void fail(const char* condition, int line) {
  fprintf(stderr, "line %d: %s\n", line, condition);
  _exit(1);
}

static int device_count() {
  int count = 0;
  hipError_t status = hipGetDeviceCount(&count);
  CHECK(status == hipSuccess || status == hipErrorNoDevice);
  return count;
}

static void list_devices() {
  for (int device = 0; device < device_count(); device++) {
    hipDeviceProp_t properties;
    HIP(hipGetDeviceProperties(&properties, device));
    printf("%s;%s;%x\n", properties.name, properties.gcnArchName, properties.pciBusID);
  }
}

// The sizes and offsets reach the copy engines, the copy kernels and their unaligned ends.
static void move_bytes() {
  const size_t most = 5'000'003;
  std::vector<unsigned> numbers(most / 4 + 1);
  std::iota(numbers.begin(), numbers.end(), 1);
  const char* in = reinterpret_cast<const char*>(numbers.data());
  char *first, *second, *far;
  HIP(hipMalloc(&first, most));
  HIP(hipMalloc(&second, most + 1));
  HIP(hipSetDevice(device_count() - 1));
  HIP(hipMalloc(&far, most));
  HIP(hipSetDevice(0));
  for (size_t size : {size_t{3}, size_t{1024}, size_t{70'001}, most}) {
    std::vector<char> out(size);
    HIP(hipMemcpy(first, in, size, hipMemcpyHostToDevice));
    HIP(hipMemcpy(second + 1, first, size, hipMemcpyDeviceToDevice));
    HIP(hipMemcpyPeer(far, device_count() - 1, second + 1, 0, size));
    HIP(hipDeviceSynchronize());
    HIP(hipMemcpy(out.data(), far, size, hipMemcpyDeviceToHost));
    CHECK(std::equal(out.begin(), out.end(), in));

    std::vector<char> filled(in, in + size);
    std::fill(filled.begin() + 1, filled.end() - 1, 7);
    HIP(hipMemset(first + 1, 7, size - 2));
    HIP(hipMemcpy(out.data(), first, size, hipMemcpyDeviceToHost));
    CHECK(out == filled);
  }
}

// Prints the milliseconds that HIP measured around the long kernel, then dies with no warning.
static void launch_and_die() {
  hipEvent_t begin, end;
  HIP(hipSetDevice(device_count() - 1));
  HIP(hipEventCreate(&begin));
  HIP(hipEventCreate(&end));
  HIP(hipEventRecord(begin));
  sim_ns<<<1, 1>>>(20'000'000);
  HIP(hipEventRecord(end));
  for (int i = 0; i < 1000; i++) plain<<<dim3(2, 3, 4), dim3(8, 4, 2), 256>>>();
  HIP(hipDeviceSynchronize());
  float ms;
  HIP(hipEventElapsedTime(&ms, begin, end));
  printf("%f\n", ms);
  raise(SIGKILL);
}

static std::string value(int fd) {
  char text[64];
  ssize_t length = fd < 0 ? 0 : pread(fd, text, sizeof text, 0);
  CHECK(length >= 0);
  return fd < 0 ? "missing" : std::string(text, std::find(text, text + length, '\n'));
}

// Prints each file's value before and during an endless kernel. The first is gpu_busy_percent.
// They are read as the tracer does it: kept open, by a thread that has its own descriptors.
static void read_sensors(const Words& paths) {
  CHECK(device_count() > 0);
  std::promise<void> read_idle;
  std::thread reader([&] {
    CHECK(close_range(3, ~0u, CLOSE_RANGE_UNSHARE) == 0);
    CHECK(close(open("/dev/dri/renderD128", O_RDWR)) == 0);
    std::vector<int> files;
    for (const std::string& path : paths) files.push_back(open(path.c_str(), O_RDONLY));
    Words idle;
    for (int file : files) idle.push_back(value(file));
    read_idle.set_value();
    while (value(files[0]) != "100") usleep(5000);
    for (size_t i = 0; i < files.size(); i++)
      printf("%s %s\n", idle[i].c_str(), value(files[i]).c_str());
  });
  read_idle.get_future().wait();
  void* memory;
  HIP(hipMalloc(&memory, 1 << 30));
  sim_ns<<<1, 1>>>(~0ul);
  reader.join();
  _exit(0);
}

// Forks while the device is at work, so that the driver's locks are often held.
static void fork_children() {
  plain<<<1, 1>>>();
  for (int child = 0; child < 20; child++) {
    for (int i = 0; i < 200; i++) plain<<<1, 1>>>();
    if (fork() == 0) {
      CHECK(value(open("/sys/class/drm/renderD128/device/gpu_busy_percent", O_RDONLY)) == "0");
      CHECK(open("/dev/kfd", O_RDWR) >= 0);
      _exit(0);
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
  }
  HIP(hipDeviceSynchronize());
}

int main(int argc, char** argv) {
  setlinebuf(stdout);
  const std::string scenario = argv[1];
  if (scenario == "devices") list_devices();
  else if (scenario == "copies") move_bytes();
  else if (scenario == "kernels") launch_and_die();
  else if (scenario == "sensors") read_sensors(Words(argv + 2, argv + argc));
  else if (scenario == "fork") fork_children();
  else fail("a known scenario", __LINE__);
}
