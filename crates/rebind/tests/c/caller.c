int answer(void);

int call(void) { return answer(); }

#ifdef CONSTRUCTOR
static int early;
__attribute__((constructor)) static void construct(void) { early = answer(); }
int call_in_constructor(void) { return early; }
#endif
