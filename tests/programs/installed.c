// Built against an installed package. Prints the version of glibc that it runs on.
#include <gnu/libc-version.h>
#include <rocsys_perfetto.h>
#include <stdio.h>

int main(void) {
  if (rocsys_perfetto_start(NULL)) return 1;
  rocsys_perfetto_mark("installed");
  puts(gnu_get_libc_version());
  return rocsys_perfetto_stop();
}
