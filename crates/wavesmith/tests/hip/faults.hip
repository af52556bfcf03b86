// Programs that go wrong. Like much real code they ignore errors, so left alone they would exit with 0.
#include <fcntl.h>
#include <sys/mman.h>

#include "check.h"

// Only lane 5 of workgroup 2 uses the bad pointer.
__global__ void store_through(int* good, int* bad) { *(blockIdx.x == 2 && threadIdx.x == 5 ? bad : good) = 1; }

static void store_to(void* bad) {
    int* good;
    HIP(hipMalloc(&good, 4));
    store_through<<<4, 32>>>(good, (int*)bad);
    (void)hipDeviceSynchronize();
}

CASE(wild_pointer) { store_to((void*)0x1234567000); }

// The file `canary` shows afterwards whether the store reached the host's memory.
CASE(host_pointer) {
    void* host = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open("canary", O_RDWR), 0);
    CHECK(host != MAP_FAILED, "no canary");
    store_to(host);
}

CASE(freed_memory) {
    void* freed;
    store_to(DeviceArray<int>(1).data);
    HIP(hipMalloc(&freed, 64 << 20));
    HIP(hipFree(freed));
    store_to((char*)freed + (16 << 20));
}

CASE(freed_managed_memory) {
    void* freed;
    store_to(DeviceArray<int>(1).data);
    HIP(hipMallocManaged(&freed, 64 << 20));
    HIP(hipFree(freed));
    store_to((char*)freed + (16 << 20));
}

// The runtime pins the memory for the copy, which must not leave it open to kernels.
CASE(host_memory_after_a_copy) {
    std::vector<int> host(4 << 20);
    store_to(DeviceArray<int>(host).data);
    store_to(&host[1 << 20]);
}

CASE(vanished_host_memory) {
    void *host = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *on_device;
    HIP(hipHostRegister(host, 4096, hipHostRegisterMapped));
    HIP(hipHostGetDevicePointer(&on_device, host, 0));
    mprotect(host, 4096, PROT_NONE);
    store_to(on_device);
}

__global__ void give_up() { __builtin_trap(); }

CASE(trap) {
    printf("before the trap\n");
    give_up<<<1, 1>>>();
    (void)hipDeviceSynchronize();
}

__global__ void run_garbage() { asm volatile(".long 0xffffffff"); }

CASE(undecodable_instruction) {
    run_garbage<<<1, 1>>>();
    (void)hipDeviceSynchronize();
}

__global__ void wait_forever(volatile int* flag) {
    while (!*flag) {}
}

CASE(endless_kernel) {
    DeviceArray<int> flag(1);
    wait_forever<<<1, 64>>>(flag.data);
    (void)hipDeviceSynchronize();
}

CASE(no_kernel) {
    int devices;
    HIP(hipGetDeviceCount(&devices));
    DeviceArray<int> copied(100);
}
