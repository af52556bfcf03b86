// Each way of loading a module gives code for gfx1250. $MODULE is this file, built as a module.
#include <hip/hiprtc.h>

#include <fstream>
#include <iterator>

#include "check.h"

extern "C" __global__ void name_target(unsigned* number) {
#ifdef __gfx1250__
    *number = 1250;
#endif
}

static void check_target(hipModule_t module) {
    DeviceArray<unsigned> number(1);
    hipFunction_t kernel;
    void* arguments[] = {&number.data};
    HIP(hipModuleGetFunction(&kernel, module, "name_target"));
    HIP(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    CHECK_SAME(number.read(), {1250});
    HIP(hipModuleUnload(module));
}

CASE(from_a_file) {
    hipModule_t module;
    CHECK(hipModuleLoad(&module, "no such file") != hipSuccess && hipGetLastError(), "it loaded");
    HIP(hipModuleLoad(&module, getenv("MODULE")));
    check_target(module);
}

CASE(from_memory) {
    std::ifstream file(getenv("MODULE"), std::ios::binary);
    std::vector<char> image(std::istreambuf_iterator<char>(file), {});
    hipModule_t module;
    HIP(hipModuleLoadData(&module, image.data()));
    check_target(module);
    HIP(hipModuleLoadDataEx(&module, image.data(), 0, nullptr, nullptr));
    check_target(module);
}

CASE(from_hiprtc) {
    const char* source = R"(extern "C" __global__ void name_target(unsigned* number) { *number = 1250 * __gfx1250__; })";
    const char* option = "--offload-arch=gfx1250";
    hiprtcProgram program;
    size_t size;
    CHECK(!hiprtcCreateProgram(&program, source, "name.hip", 0, nullptr, nullptr), "hipRTC");
    CHECK(!hiprtcCompileProgram(program, 1, &option) && !hiprtcGetCodeSize(program, &size), "hipRTC");
    std::vector<char> code(size);
    hiprtcGetCode(program, code.data());
    hipModule_t module;
    HIP(hipModuleLoadData(&module, code.data()));
    check_target(module);
}
