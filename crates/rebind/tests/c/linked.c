/* Scenarios for a program linked to libone.so. */
#include "check.h"

int alias_of_answer(void);
int call_in_constructor(void);

#ifdef SCENARIO_references
int (*volatile pointer)(void) = answer;
int (*volatile reassigned)(void) = answer;
int (*const constant[])(void) = {answer};

static int other(void) { return 7; }

static void mappings(char *text, size_t size) {
  FILE *maps = fopen("/proc/self/maps", "r");
  char line[1024];
  text[0] = 0;
  /* The kernel may leave a mapping split, so list what is writable. */
  while (fgets(line, sizeof line, maps))
    if (strchr(line, '/') && strchr(line, ' ')[2] == 'w') strncat(text, line, size - strlen(text) - 1);
  fclose(maps);
}

int main(void) {
  static char before[16384], after[16384];
  EQUAL(answer(), 1);
  reassigned = other;
  mappings(before, sizeof before);
  call_in(RTLD_DEFAULT, "install_hooks");
  call_in(RTLD_DEFAULT, "install_hooks");
  mappings(after, sizeof after);
  EQUAL(strcmp(before, after), 0);
  int (*volatile taken)(void) = answer;
  int (*const *volatile table)(void) = constant;
  EQUAL(answer(), WRAPPED + 1);
  EQUAL(taken(), WRAPPED + 1);
  EQUAL(pointer(), WRAPPED + 1);
  EQUAL(table[0](), WRAPPED + 1);
  EQUAL(reassigned(), 7);
  EQUAL(pointer, taken);
  EQUAL(dlsym(RTLD_DEFAULT, "answer"), taken);
}
#endif

#ifdef SCENARIO_call
int main(void) {
  EQUAL(answer(), EXPECTED);
  EQUAL(answer(), EXPECTED);
}
#endif

#ifdef SCENARIO_alias
int main(void) {
  EQUAL(answer(), alias_of_answer());
  call_in(RTLD_DEFAULT, "install_hooks");
  EQUAL(answer(), WRAPPED + 1);
  EQUAL(alias_of_answer(), 1);
}
#endif

#ifdef SCENARIO_constructor
int main(void) { EQUAL(call_in_constructor(), WRAPPED + 1); }
#endif

#ifdef SCENARIO_next
int main(void) {
  EQUAL(answer(), WRAPPED + 1);
  EQUAL(call_in(RTLD_NEXT, "answer"), 1);
  /* A lookup made from the preloaded library would start after it. */
  CHECK(dlsym(RTLD_NEXT, "install_hooks"));
}
#endif
