// Answers the driver's request for a GPU's events, which the simulator lacks. On the first GPU,
// three pages arrive in 5 µs, 100 ms after they were asked for.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static int gpu;

static void* report(void* socket) {
  unsigned long mask;
  if (read((long)socket, &mask, sizeof mask) <= 0) return NULL;
  usleep(100000);
  struct timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  const long ns = now.tv_sec * 1000000000 + now.tv_nsec;
  dprintf((long)socket, "5 %ld -%d @10(3) 0->%x 0:0 1\n6 %ld -%d @10(3) 0->%x 1 0\n", ns, getpid(),
          gpu, ns + 5000, getpid(), gpu);
  return NULL;
}

int ioctl(int file, unsigned long request, int* argument) {
  int (*next)(int, unsigned long, void*) = dlsym(RTLD_NEXT, "ioctl");
  int ends[2];
  if ((unsigned)request != 0xc0084b1f) return next(file, request, argument);
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) return -1;
  argument[1] = ends[0];
  gpu = gpu ? gpu : argument[0];
  pthread_t thread;
  return gpu == argument[0] ? pthread_create(&thread, NULL, report, (void*)(long)ends[1]) : 0;
}
