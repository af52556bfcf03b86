// Opens a HIP library privately, as Python opens its modules, and calls its `main`. Like Python,
// it handles SIGSEGV itself, and it checks that its own faults still reach it afterwards.
#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

#include <cstdio>

int main(int argc, char** argv) {
    void* library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!library) return puts(dlerror()), 2;
    auto library_main = (int (*)(int, char**))dlsym(library, "main");
    library_main(1, argv);
    signal(SIGSEGV, [](int) { _exit(puts("own handler") < 0 || fflush(stdout)); });
    *(volatile int*)8 = argc;
    return 3;
}
