// CuPy's wheel links ROCm's tracer, which Debian lacks. It calls it only when asked to profile.
#include <stdlib.h>

void roctracer_start(void) { abort(); }
void roctracer_stop(void) { abort(); }
