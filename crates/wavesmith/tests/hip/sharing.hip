// Memory that two processes, or two GPUs, both use, and memory that only a GPU can still reach.
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

constexpr unsigned COUNT = 1 << 20;

__global__ void add_index(const unsigned* from, unsigned* to) { to[global_id()] = from[global_id()] + global_id(); }

static std::vector<unsigned> with_index_added(std::vector<unsigned> values) {
    for (unsigned i = 0; i < COUNT; i++) values[i] += i;
    return values;
}

// This case comes first, because a child forked after the GPU's first use cannot use it.
CASE(memory_of_another_process) {
    int sockets[2], status;
    hipIpcMemHandle_t handle;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0, "no sockets");
    if (fork() == 0) {
        unsigned* borrowed;
        close(sockets[1]);
        CHECK(read(sockets[0], &handle, sizeof handle) == sizeof handle, "no handle");
        HIP(hipIpcOpenMemHandle((void**)&borrowed, handle, hipIpcMemLazyEnablePeerAccess));
        add_index<<<COUNT / 256, 256>>>(borrowed, borrowed);
        HIP(hipDeviceSynchronize());
        HIP(hipIpcCloseMemHandle(borrowed));
        exit(0);
    }
    auto values = random_below<unsigned>(COUNT, 1000);
    DeviceArray<unsigned> lent(values);
    HIP(hipIpcGetMemHandle(&handle, lent.data));
    CHECK(write(sockets[1], &handle, sizeof handle) == sizeof handle, "the child is gone");
    CHECK(wait(&status) > 0 && status == 0, "status %#x", status);
    CHECK_SAME(lent.read(), with_index_added(values));
}

CASE(memory_that_the_host_no_longer_maps) {
    for (size_t bytes : {size_t{4 * COUNT}, size_t{100}})
        for (int way = 0; way < 6; way++) {
            bool unmaps = way % 2;
            auto values = random_below<unsigned>(COUNT, 1000);
            DeviceArray<unsigned> kept(values), copy(COUNT);
            // Either splits the mapping in three.
            if (way / 2 == 1) CHECK(mprotect(kept.data + 4096, 4096, PROT_NONE) == 0, "not protected");
            if (way / 2 == 2) CHECK(madvise(kept.data + 4096, 4096, MADV_RANDOM) == 0, "not advised");
            if (unmaps) CHECK(munmap(kept.data, bytes) == 0, "not unmapped");
            int flags = MAP_PRIVATE | MAP_ANONYMOUS | (unmaps ? MAP_FIXED_NOREPLACE : MAP_FIXED);
            auto* other = (unsigned*)mmap(kept.data, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
            CHECK(other == kept.data, "not mapped");
            add_index<<<COUNT / 256, 256>>>(kept.data, kept.data);
            HIP(hipDeviceSynchronize());
            hipIpcMemHandle_t handle;
            HIP(hipIpcGetMemHandle(&handle, kept.data));
            add_index<<<COUNT / 256, 256>>>(kept.data, copy.data);
            CHECK_SAME(copy.read(), with_index_added(with_index_added(values)));
            CHECK(other[5] == 0, "the GPU wrote to the host's new memory");
        }
}

CASE(memory_that_the_host_fails_to_replace) {
    auto values = random_below<unsigned>(COUNT, 1000);
    DeviceArray<unsigned> kept(values);
    int closed = 999;
    CHECK(mmap(kept.data, 4 * COUNT, PROT_READ, MAP_SHARED | MAP_FIXED, closed, 0) == MAP_FAILED, "mapped");
    add_index<<<COUNT / 256, 256>>>(kept.data, kept.data);
    HIP(hipDeviceSynchronize());
    CHECK_SAME(std::vector<unsigned>(kept.data, kept.data + COUNT), with_index_added(values));
}

CASE(memory_of_another_gpu) {
    int can_access;
    auto values = random_below<unsigned>(COUNT, 1000);
    DeviceArray<unsigned> first(values);
    HIP(hipSetDevice(1));
    HIP(hipDeviceCanAccessPeer(&can_access, 1, 0));
    CHECK(can_access, "the GPUs are not peers");
    HIP(hipDeviceEnablePeerAccess(0, 0));
    DeviceArray<unsigned> second(COUNT);
    add_index<<<COUNT / 256, 256>>>(first.data, second.data);
    HIP(hipDeviceSynchronize());
    HIP(hipMemcpyPeer(first.data, 0, second.data, 1, 4 * COUNT));
    HIP(hipDeviceSynchronize());
    HIP(hipSetDevice(0));
    CHECK_SAME(first.read(), with_index_added(values));
}
