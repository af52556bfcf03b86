// rocFFT compiles its kernels for the GPU that HIP names, which for a gfx1250 is its disguise.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

int hiprtcCompileProgram(void* program, int count, const char** given) {
    const char* options[count + 1];
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (!strstr(given[i], "--gpu-architecture=") && !strstr(given[i], "--offload-arch=")) options[kept++] = given[i];
    options[kept++] = "--offload-arch=gfx1250";
    int (*compile)(void*, int, const char**) = dlsym(RTLD_NEXT, "hiprtcCompileProgram");
    return compile(program, kept, options);
}
