// Kernels that are compiled while the program runs, by hipRTC and by OpenCL.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <hip/hiprtc.h>

#include "check.h"

static std::vector<unsigned> running_sums_by_64(std::vector<unsigned> values) {
    for (size_t i = 0; i < values.size(); i++) values[i] += i % 64 ? values[i - 1] : 0;
    return values;
}

CASE(hiprtc) {
    const char* source = R"(extern "C" __global__ void scan(unsigned* values) {
        __shared__ unsigned staged[64];
        values += 64 * blockIdx.x;
        staged[threadIdx.x] = values[threadIdx.x];
        __syncthreads();
        for (unsigned i = 0; i < threadIdx.x; i++) values[threadIdx.x] += staged[i];
    })";
    hiprtcProgram program;
    size_t size;
    CHECK(!hiprtcCreateProgram(&program, source, "scan.hip", 0, nullptr, nullptr), "hipRTC");
    CHECK(!hiprtcCompileProgram(program, 0, nullptr) && !hiprtcGetCodeSize(program, &size), "hipRTC");
    std::vector<char> code(size);
    hiprtcGetCode(program, code.data());

    auto values = random_below<unsigned>(640, 1000);
    DeviceArray<unsigned> device(values);
    hipModule_t module;
    hipFunction_t scan;
    void* arguments[] = {&device.data};
    HIP(hipModuleLoadData(&module, code.data()));
    HIP(hipModuleGetFunction(&scan, module, "scan"));
    HIP(hipModuleLaunchKernel(scan, 10, 1, 1, 64, 1, 1, 0, 0, arguments, nullptr));
    CHECK_SAME(device.read(), running_sums_by_64(values));
}

CASE(opencl) {
    const char* source = R"(kernel void scan(global uint* values) {
        values[get_global_id(0)] = work_group_scan_inclusive_add(values[get_global_id(0)]);
    })";
    // The last workgroup is partial, which HIP cannot ask for.
    size_t count = 650, group = 64;
    auto values = random_below<unsigned>(count, 1000), want = running_sums_by_64(values);
    cl_platform_id platform;
    cl_device_id gpu;
    CHECK(!clGetPlatformIDs(1, &platform, nullptr) && !clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &gpu, nullptr), "no GPU");
    cl_context context = clCreateContext(nullptr, 1, &gpu, nullptr, nullptr, nullptr);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, gpu, nullptr, nullptr);
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    CHECK(!clBuildProgram(program, 1, &gpu, "-cl-std=CL2.0", nullptr, nullptr), "the kernel does not build");
    cl_kernel scan = clCreateKernel(program, "scan", nullptr);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * count, values.data(), nullptr);
    CHECK(!clSetKernelArg(scan, 0, sizeof buffer, &buffer), "no buffer");
    CHECK(!clEnqueueNDRangeKernel(queue, scan, 1, nullptr, &count, &group, 0, nullptr, nullptr), "no launch");
    CHECK(!clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4 * count, values.data(), 0, nullptr, nullptr), "no read");
    CHECK_SAME(values, want);
}
