// Runs KERNEL.cl, from the current folder, on PoCL. Times are the device's own profiling
// counters, which leave out the cost of submitting. With no arguments, it names the runtime.
#define CL_TARGET_OPENCL_VERSION 120
#include "harness.h"

#include <CL/cl.h>

static cl_int status;
#define CHECK(call) ((status = (call)) ? errx(1, "%s: error %d", #call, status) : (void)0)

static cl_device_id find_pocl(char version[static 256]) {
  cl_platform_id platforms[16];
  cl_uint count;
  CHECK(clGetPlatformIDs(16, platforms, &count));
  for (cl_uint i = 0; i < count && i < 16; i++) {
    cl_device_id device;
    CHECK(clGetPlatformInfo(platforms[i], CL_PLATFORM_VERSION, 256, version, NULL));
    if (strstr(version, "PoCL") && !clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &device, NULL))
      return device;
  }
  errx(1, "there is no PoCL CPU device");
}

static cl_kernel build(cl_context context, const char *name) {
  char path[256];
  snprintf(path, sizeof path, "%s.cl", name);
  Argument source = load(path);
  cl_program program =
      clCreateProgramWithSource(context, 1, (const char **)&source.buffer, &source.bytes, &status);
  CHECK(status);
  CHECK(clBuildProgram(program, 0, NULL, "-I. -cl-fp32-correctly-rounded-divide-sqrt", NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, name, &status);
  CHECK(status);
  return kernel;
}

int main(int argc, char **argv) {
  char version[256], name[256];
  cl_device_id device = find_pocl(version);
  if (argc == 1) {
    cl_uint units;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    CHECK(clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL));
    printf("%.*s, device %s, %u thread(s)\n", (int)strcspn(strstr(version, "PoCL") + 5, " ") + 5,
           strstr(version, "PoCL"), name, units);
    return 0;
  }
  Launch launch = parse_launch(argc, argv);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  CHECK(status);
  cl_command_queue queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &status);
  CHECK(status);
  cl_kernel kernel = build(context, launch.kernel);

  cl_mem buffers[8] = {};
  for (int i = 0; i < launch.count; i++) {
    Argument *a = &launch.arguments[i];
    if (a->buffer) {
      buffers[i] = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, a->bytes, a->buffer, &status);
      CHECK(status);
      CHECK(clSetKernelArg(kernel, i, sizeof buffers[i], &buffers[i]));
    } else {
      CHECK(clSetKernelArg(kernel, i, sizeof a->u32, &a->u32));
    }
  }
  size_t items[2] = {launch.grid[0] * launch.block[0], launch.grid[1] * launch.block[1]};
  for (int i = 0; i < launch.repeat; i++) {
    cl_event event;
    cl_ulong start, end;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, items, launch.block, 0, NULL, &event));
    CHECK(clFinish(queue));
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    CHECK(clReleaseEvent(event));
    printf("%.9f\n", (end - start) * 1e-9);
  }
  for (int i = 0; i < launch.count; i++) {
    Argument *a = &launch.arguments[i];
    if (a->save_as)
      CHECK(clEnqueueReadBuffer(queue, buffers[i], CL_TRUE, 0, a->bytes, a->buffer, 0, NULL, NULL));
  }
  save_outputs(&launch);
}
