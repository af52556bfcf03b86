// A machine in local mode, driven as a runtime would drive the kernel's driver.
#include "expect.h"

#include <errno.h>
#include <linux/kfd_ioctl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

// Guest addresses in one allocation.
enum { BASE = 0x10000, RING = BASE, INDICES = BASE + 0x1000, SIGNAL = BASE + 0x1100, KERNEL = BASE + 0x2000,
       RESULT = BASE + 0x9000, SIZE = 0x10000 };

static rj_vm_t *vm;

static int execute(uint32_t request, void *argument, size_t size) {
  rj_vm_cmd_t command = {.cmd = request, .buf = argument, .buf_size = size, .in_handle = -1};
  OK(rj_vm_execute(vm, &command));
  return command.result;
}

static char *map(uint64_t offset, uint64_t length) {
  rj_vm_map_t map = {.length = length, .offset = offset, .prot = PROT_READ | PROT_WRITE, .flags = MAP_SHARED};
  OK(rj_vm_device_map(vm, &map));
  EXPECT(!map.map_errno);
  return (char *)map.mapped_addr;
}

static void *serve(void *unused) {
  OK(rj_vm_run(vm, NULL));
  return unused;
}

int main(void) {
  OK(rj_vm_create_from_string(JSON({"vm": {"arch": "cdna3", "gpu": {"device": {"gpu_id": 50148}}}}),
                              RJ_VM_MODE_LOCAL, &vm));
  pthread_t server;
  EXPECT(!pthread_create(&server, NULL, serve, NULL));
  rj_vm_gpu_info_t info;
  const char *topology;
  OK(rj_vm_gpu_info(vm, &info));
  OK(rj_vm_topology_path(vm, &topology));
  EXPECT(info.gpu_id == 50148 && info.simd_count == 1216 && !strcmp(info.marketing_name, "AMD Instinct MI300X"));
  EXPECT(!chdir(topology) && !access("nodes/1/properties", R_OK));
  char render_node[32];
  const char *drm;
  sprintf(render_node, "renderD%u", info.drm_render_minor);
  OK(rj_vm_drm_path(vm, &drm));
  EXPECT(!chdir(drm) && !access(render_node, R_OK));

  struct kfd_ioctl_alloc_memory_of_gpu_args memory = {
      .va_addr = BASE, .size = SIZE, .gpu_id = info.gpu_id,
      .flags = KFD_IOC_ALLOC_MEM_FLAGS_GTT | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE};
  EXPECT(execute(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &memory, sizeof memory - 1) == -EINVAL);
  EXPECT(!execute(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &memory, sizeof memory));
  struct {
    struct kfd_ioctl_map_memory_to_gpu_args head;
    uint32_t gpu_id;
  } mapping = {{.handle = memory.handle, .n_devices = 1}, info.gpu_id};
  EXPECT(!execute(AMDKFD_IOC_MAP_MEMORY_TO_GPU, &mapping, sizeof mapping));
  char *host = map(memory.mmap_offset, SIZE);
#define AT(type, address) ((volatile type *)(host + (address) - BASE))

  struct kfd_ioctl_create_queue_args queue = {
      .ring_base_address = RING, .ring_size = 0x1000, .read_pointer_address = INDICES,
      .write_pointer_address = INDICES + 8, .gpu_id = info.gpu_id,
      .queue_type = KFD_IOC_QUEUE_TYPE_COMPUTE_AQL, .queue_percentage = 100};
  EXPECT(!execute(AMDKFD_IOC_CREATE_QUEUE, &queue, sizeof queue));
  char *doorbell = map(queue.doorbell_offset & ~4095ull, 4096) + queue.doorbell_offset % 4096;

  // The descriptor asks for the workgroup's id in s2, and its code follows it.
  *AT(uint64_t, KERNEL + 16) = 64;
  *AT(uint32_t, KERNEL + 52) = 2 << 1 | 1 << 7;
  memcpy(host + KERNEL - BASE + 64, STORE_IDS, sizeof STORE_IDS);
  AT(uint32_t, KERNEL + 64)[3] = RESULT;
  *AT(uint64_t, SIGNAL + 8) = 1;
  const uint32_t packet[16] = {1 << 16 | 2, 1 << 16 | 64, 1, 64, 1, 1, [8] = KERNEL, [14] = SIGNAL};
  memcpy(host + RING - BASE, packet, sizeof packet);
  *AT(uint64_t, INDICES + 8) = 1;
  __atomic_store_n((uint64_t *)doorbell, 0, __ATOMIC_RELEASE);
  alarm(60);
  while (*AT(uint64_t, SIGNAL + 8))
    usleep(100);
  EXPECT(AT(uint32_t, RESULT)[63] == 63 && *AT(uint64_t, INDICES) == 1);

  rj_handle_t file;
  uint32_t word, other;
  OK(rj_vm_get_shared_mem(vm, memory.mmap_offset, &file));
  EXPECT(pread(file, &word, 4, memory.mmap_offset + RESULT - BASE + 20) == 4 && word == 5);
  OK(rj_vm_device_unmap(vm, &(rj_vm_unmap_t){(uint64_t)host, SIZE}));

  // Another process has its own handles.
  rj_vm_cmd_t command = {.cmd = AMDKFD_IOC_MAP_MEMORY_TO_GPU, .buf = &mapping, .buf_size = sizeof mapping};
  mapping.head.n_success = 0;
  OK(rj_vm_device_open(vm, 0, &other));
  OK(rj_vm_execute_as(vm, other, &command));
  EXPECT(command.result == -EINVAL);
  OK(rj_vm_device_close(vm, other));
  FAILS(rj_vm_execute_as(vm, other, &command), INVALID_ARGUMENT, "not open");
  FAILS(rj_vm_step(vm, NULL), UNSUPPORTED, "DEFAULT");

  OK(rj_vm_close_all_devices(vm));
  rj_vm_request_exit(vm, "done");
  EXPECT(!pthread_join(server, NULL));
  rj_vm_destroy(vm);
}
