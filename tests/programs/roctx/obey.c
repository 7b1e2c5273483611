// Obeys a line of its standard input at a time, and says when it has.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api.h"

// Ranges whose texts count up through the program's life.
static void count(long ranges) {
  static long next;
  char text[32];
  while (ranges--) {
    sprintf(text, "%ld", next++);
    roctxRangePushA(text);
    roctxRangePop();
  }
}

static void mark_in_child(const char* text) {
  if (fork() == 0) {
    roctxMarkA(text);
    exit(0);
  }
  wait(NULL);
}

int main(void) {
  char verb[64], word[256];
  for (int line = 1; scanf("%63s %255s", verb, word) == 2; line++) {
    if (!strcmp(verb, "mark")) roctxMarkA(word);
    if (!strcmp(verb, "push")) roctxRangePushA(word);
    if (!strcmp(verb, "pop")) roctxRangePop();
    if (!strcmp(verb, "count")) count(atol(word));
    if (!strcmp(verb, "sleep")) usleep(atol(word) * 1000);
    if (!strcmp(verb, "fork")) mark_in_child(word);
    if (!strcmp(verb, "exec")) execl(word, word, (char*)NULL);
    if (!strcmp(verb, "die")) kill(getpid(), SIGKILL);
    printf("line %d done\n", line);
    fflush(stdout);
  }
}
