int identity = IDENTITY;

static int implementation(void) { return IDENTITY; }

#ifdef INDIRECT
static int (*resolve(void))(void) { return implementation; }
int answer(void) __attribute__((ifunc("resolve")));
#else
int answer(void) { return implementation(); }
int alias_of_answer(void) __attribute__((alias("answer")));
#endif
