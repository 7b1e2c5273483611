#include "check.h"

int answer(void) { return 100 + call_in(NEXT, "answer"); }
