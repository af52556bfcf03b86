// Generated: UPDATE_HEADER=1 cargo test -p wavesmith-capi

#pragma once

#include <stddef.h>
#include <stdint.h>

// A code object's basic blocks, in order of address.
typedef struct rj_code_basic_block_list_t rj_code_basic_block_list_t;

// A basic block.
typedef struct rj_code_basic_block_t rj_code_basic_block_t;

// Decodes for one target, at its usual wave size.
typedef struct rj_code_decoder_t rj_code_decoder_t;

// A file that holds code objects.
typedef struct rj_code_executable_t rj_code_executable_t;

// Proof that a code object decodes. As in rocjitsu, it has no accessors.
typedef struct rj_code_inst_list_t rj_code_inst_list_t;

// A decoded instruction.
typedef struct rj_code_inst_t rj_code_inst_t;

// A code object.
typedef struct rj_code_object_t rj_code_object_t;

// A machine. Any thread may use it.
typedef struct rj_vm_t rj_vm_t;

// One of `ROCJITSU_STATUS_*`. After a failure, `wavesmith_last_error` says why.
typedef uint32_t rj_status_t;

// A string that ends in NUL.
typedef const char *rj_string_t;

// One of `ROCJITSU_CODE_TARGET_*`. Those that wavesmith lacks give `ROCJITSU_STATUS_ERROR`.
typedef int32_t rj_code_target_id_t;

// A word of machine code.
typedef uint32_t rj_code_binary_inst_t;

// One of `RJ_VM_MODE_*`.
typedef uint32_t rj_vm_mode_t;

// A process id.
typedef int32_t rj_client_pid_t;

// A file descriptor.
typedef int32_t rj_handle_t;

// A KFD ioctl.
typedef struct rj_vm_cmd_t {
  // The request.
  uint32_t cmd;
  // Its argument. An array that follows it takes the place of the one that it points to.
  void *buf;
  size_t buf_size;
  // Becomes 0, or a negated errno.
  int32_t result;
  // Becomes -1.
  rj_handle_t shared_handle;
  // Unused.
  rj_handle_t in_handle;
} rj_vm_cmd_t;

// An `mmap` of the device.
typedef struct rj_vm_map_t {
  uint64_t addr;
  uint64_t length;
  // As an ioctl returned it.
  int64_t offset;
  uint32_t prot;
  uint32_t flags;
  // Becomes the address, or `MAP_FAILED`.
  uint64_t mapped_addr;
  // Becomes the errno, or 0.
  int32_t map_errno;
} rj_vm_map_t;

// A `munmap`.
typedef struct rj_vm_unmap_t {
  uint64_t addr;
  uint64_t length;
} rj_vm_unmap_t;

// A GPU, in the terms of KFD's topology. Fields that are not modelled are 0.
typedef struct rj_vm_gpu_info_t {
  uint32_t present;
  uint32_t gpu_id;
  uint32_t gfx_target_version;
  uint32_t vendor_id;
  uint32_t device_id;
  uint32_t family_id;
  uint64_t unique_id;
  uint32_t location_id;
  uint32_t domain;
  uint64_t hive_id;
  uint32_t drm_render_minor;
  uint32_t revision_id;
  uint32_t pci_revision_id;
  uint32_t simd_count;
  uint32_t max_waves_per_simd;
  uint32_t num_shader_engines;
  uint32_t num_shader_arrays_per_engine;
  uint32_t num_cu_per_sh;
  uint32_t simd_per_cu;
  uint32_t wave_front_size;
  uint32_t num_xcc;
  uint32_t max_slots_scratch_cu;
  uint64_t local_mem_size;
  uint32_t vram_type;
  uint32_t lds_size_kb;
  uint32_t mem_width;
  uint32_t mem_clk_max;
  uint32_t l1_size_kb;
  uint32_t l1_line_size;
  uint32_t l1_assoc;
  uint32_t l2_size_kb;
  uint32_t l2_line_size;
  uint32_t l2_assoc;
  uint32_t num_sdma_engines;
  uint32_t num_sdma_xgmi_engines;
  uint32_t num_cp_queues;
  uint32_t max_engine_clk_fcompute;
  uint32_t capability;
  uint32_t capability2;
  uint64_t debug_prop;
  uint32_t fw_version;
  uint32_t sdma_fw_version;
  char marketing_name[128];
} rj_vm_gpu_info_t;

// Some bytes of the caller's.
typedef struct wavesmith_bytes_t {
  const void *data;
  size_t size;
} wavesmith_bytes_t;

// A kernel launch.
typedef struct wavesmith_launch_t {
  // The kernel's symbol.
  rj_string_t kernel;
  // Workgroups along each axis.
  uint32_t grid[3];
  // Work-items in a workgroup.
  uint16_t block[3];
  // LDS beyond the kernel's static amount.
  uint32_t dynamic_lds_bytes;
  // The value of each argument, without the hidden ones.
  const struct wavesmith_bytes_t *arguments;
  size_t argument_count;
} wavesmith_launch_t;

#define ROCJITSU_CODE_TARGET_GFX90A 0

#define ROCJITSU_CODE_TARGET_GFX942 1

#define ROCJITSU_CODE_TARGET_GFX950 2

#define ROCJITSU_CODE_TARGET_GFX1200 3

#define ROCJITSU_CODE_TARGET_GFX1201 4

#define ROCJITSU_CODE_TARGET_GFX1250 5

#define ROCJITSU_CODE_TARGET_GFX1251 6

#define ROCJITSU_CODE_TARGET_GFX1100 7

#define ROCJITSU_CODE_TARGET_GFX908 8

#define ROCJITSU_CODE_TARGET_GFX1010 9

#define ROCJITSU_CODE_TARGET_GFX1030 10

#define ROCJITSU_CODE_TARGET_GFX1150 11

#define ROCJITSU_CODE_TARGET_RV64I 12

// The call succeeded.
#define ROCJITSU_STATUS_SUCCESS 0

// It failed, for no reason that has a status of its own.
#define ROCJITSU_STATUS_ERROR 1

// A pointer is null, or a value is out of range.
#define ROCJITSU_STATUS_INVALID_ARGUMENT 2

// Memory or a queue has run out.
#define ROCJITSU_STATUS_OUT_OF_RESOURCES 3

// A code object cannot be used.
#define ROCJITSU_STATUS_INVALID_CODE_OBJECT 4

// A file cannot be read, or is not what it should be.
#define ROCJITSU_STATUS_INVALID_FILE 5

// The call is not available, or not in this mode.
#define ROCJITSU_STATUS_UNSUPPORTED 6

// The machine moves only in `rj_vm_step` and `rj_vm_run`, on the caller's thread.
#define RJ_VM_MODE_DEFAULT 0

// The machine has its own threads, and serves this process through the KFD interface.
#define RJ_VM_MODE_LOCAL 1

// Serving other processes is not supported.
#define RJ_VM_MODE_DAEMON 2

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Reads a code object, an offload bundle, or a program or library that holds them.
rj_status_t rj_code_executable_create(rj_string_t path, struct rj_code_executable_t **exec);

// How many code objects it has for a target.
uint32_t rj_code_executable_num_code_objects(const struct rj_code_executable_t *exec,
                                             rj_code_target_id_t target);

// One of those, with one reference: destroy it and release it.
rj_status_t rj_code_executable_get_code_object(const struct rj_code_executable_t *exec,
                                               rj_code_target_id_t target,
                                               uint32_t index,
                                               struct rj_code_object_t **obj);

// Creates a decoder.
rj_status_t rj_code_decoder_create(rj_code_target_id_t target, struct rj_code_decoder_t **decoder);

// Creates a decoder for a target, a family or a product, by name.
rj_status_t rj_code_decoder_create_for_target(rj_string_t target_id,
                                              struct rj_code_decoder_t **decoder);

// Decodes one instruction, reading no further than its end. Free it with `rj_code_inst_destroy`.
rj_status_t rj_code_decoder_decode(const struct rj_code_decoder_t *decoder,
                                   const rj_code_binary_inst_t *binary_inst,
                                   struct rj_code_inst_t **inst);

// Frees an instruction that came from `rj_code_decoder_decode`.
void rj_code_inst_destroy(struct rj_code_inst_t *inst);

// Its mnemonic, which lasts as long as it does.
const char *rj_code_inst_mnemonic(const struct rj_code_inst_t *inst);

// Its size in bytes.
uint32_t rj_code_inst_size(const struct rj_code_inst_t *inst);

// Prints it as LLVM does. Text that does not fit is cut, with `ROCJITSU_STATUS_OUT_OF_RESOURCES`.
rj_status_t rj_code_inst_disassemble(const struct rj_code_inst_t *inst,
                                     char *buf,
                                     uint32_t buf_size);

// The next instruction of its basic block, or null.
const struct rj_code_inst_t *rj_code_inst_next(const struct rj_code_inst_t *inst);

// Decodes a code object, whose target must be `target_id`.
rj_status_t rj_code_inst_list_create(const struct rj_code_object_t *obj,
                                     rj_code_target_id_t target_id,
                                     struct rj_code_inst_list_t **inst_list);

// Finds the basic blocks of a code object, whose target must be `target_id`.
rj_status_t rj_code_basic_block_list_create(const struct rj_code_object_t *obj,
                                            rj_code_target_id_t target_id,
                                            struct rj_code_basic_block_list_t **list);

// How many blocks there are.
uint32_t rj_code_basic_block_list_size(const struct rj_code_basic_block_list_t *list);

// One of them, with one reference: destroy it and release it.
rj_status_t rj_code_basic_block_list_get(const struct rj_code_basic_block_list_t *list,
                                         uint32_t index,
                                         struct rj_code_basic_block_t **block);

// Its offset in its section.
uint64_t rj_code_basic_block_start_offset(const struct rj_code_basic_block_t *block);

// Its size in bytes.
uint32_t rj_code_basic_block_size(const struct rj_code_basic_block_t *block);

// How many instructions it has.
uint32_t rj_code_basic_block_num_instructions(const struct rj_code_basic_block_t *block);

// The first of them, which lasts as long as the block or its list does.
const struct rj_code_inst_t *rj_code_basic_block_first_inst(const struct rj_code_basic_block_t *block);

// Why this thread's last failed call failed. The text lasts until its next failure.
const char *wavesmith_last_error(void);

// Creates a machine from a JSON file.
rj_status_t rj_vm_create(rj_string_t json_path, rj_vm_mode_t mode, struct rj_vm_t **vm);

// Creates a machine from JSON.
rj_status_t rj_vm_create_from_string(rj_string_t json, rj_vm_mode_t mode, struct rj_vm_t **vm);

// Succeeds if the configuration asks for no plugins or checks, since rocjitsu's cannot be loaded.
rj_status_t rj_vm_load_plugins(const struct rj_vm_t *vm,
                               rj_string_t config_json,
                               rj_string_t _plugin_dir);

// Takes one step: each queue's next workgroup starts, and those in mid-run get a turn. With
// `"exec_mode": "clocked"` a turn is one instruction. `active`, if not null, becomes 0 once
// nothing can move. A fault in the guest is `ROCJITSU_STATUS_ERROR`.
rj_status_t rj_vm_step(const struct rj_vm_t *vm, int32_t *active);

// Steps until nothing can move, `max_ticks` is reached or an exit is requested. In local mode it
// waits for that request, or for a fault. `ticks_executed` may be null.
rj_status_t rj_vm_run(const struct rj_vm_t *vm, uint64_t *ticks_executed);

// Makes the present or the next `rj_vm_run` return.
void rj_vm_request_exit(const struct rj_vm_t *vm, rj_string_t _reason);

// Saves memory, queues and waves, in the default mode. The file appears whole or not at all.
// There is no clock to record `_tick` for.
rj_status_t rj_vm_save_checkpoint(const struct rj_vm_t *vm, rj_string_t path, uint64_t _tick);

// Creates a machine that goes on from a checkpoint, which this version must have saved.
rj_status_t rj_vm_restore_checkpoint(rj_string_t path, struct rj_vm_t **vm);

// Opens the device again, with an address space of its own. `client_pid` must be 0 or this
// process's. `process_id` may be null.
rj_status_t rj_vm_device_open(const struct rj_vm_t *vm,
                              rj_client_pid_t client_pid,
                              uint32_t *process_id);

// Closes a process, and fails its waits for events.
rj_status_t rj_vm_device_close(const struct rj_vm_t *vm, uint32_t process_id);

// Closes every process.
rj_status_t rj_vm_close_all_devices(const struct rj_vm_t *vm);

// Performs an ioctl. Its own outcome is `cmd->result`.
rj_status_t rj_vm_execute_as(const struct rj_vm_t *vm,
                             uint32_t process_id,
                             struct rj_vm_cmd_t *cmd);

// `rj_vm_execute_as` for process 0.
rj_status_t rj_vm_execute(const struct rj_vm_t *vm, struct rj_vm_cmd_t *cmd);

// Maps device memory into this process. Its own outcome is `map->map_errno`.
rj_status_t rj_vm_device_map_as(const struct rj_vm_t *vm,
                                uint32_t process_id,
                                struct rj_vm_map_t *map);

// `rj_vm_device_map_as` for process 0.
rj_status_t rj_vm_device_map(const struct rj_vm_t *vm, struct rj_vm_map_t *map);

// Unmaps what `rj_vm_device_map_as` mapped.
rj_status_t rj_vm_device_unmap_as(const struct rj_vm_t *vm,
                                  uint32_t process_id,
                                  const struct rj_vm_unmap_t *unmap);

// `rj_vm_device_unmap_as` for process 0.
rj_status_t rj_vm_device_unmap(const struct rj_vm_t *vm, const struct rj_vm_unmap_t *unmap);

// Lends the file that holds all of a process's device memory, at the offsets that ioctls return.
rj_status_t rj_vm_get_shared_mem_as(const struct rj_vm_t *vm,
                                    uint32_t process_id,
                                    int64_t _offset,
                                    rj_handle_t *handle);

// `rj_vm_get_shared_mem_as` for process 0.
rj_status_t rj_vm_get_shared_mem(const struct rj_vm_t *vm, int64_t offset, rj_handle_t *handle);

// Describes the GPU.
rj_status_t rj_vm_gpu_info(const struct rj_vm_t *vm, struct rj_vm_gpu_info_t *info);

// KFD's id for the GPU.
rj_status_t rj_vm_gpu_id(const struct rj_vm_t *vm, uint32_t *gpu_id);

// In local mode, the folder that stands for `/sys/class/kfd/kfd/topology`.
rj_status_t rj_vm_topology_path(const struct rj_vm_t *vm, const char **path);

// In local mode, the folder that stands for `/sys/class/drm`.
rj_status_t rj_vm_drm_path(const struct rj_vm_t *vm, const char **path);

// Loads the code for this GPU from a code object, an offload bundle or a program.
rj_status_t wavesmith_vm_load(const struct rj_vm_t *vm, rj_string_t path);

// Maps zeroed guest memory of exactly this size, for the life of the machine.
rj_status_t wavesmith_vm_allocate(const struct rj_vm_t *vm, uint64_t size, uint64_t *address);

// Copies into guest memory, which may hold code.
rj_status_t wavesmith_vm_write(const struct rj_vm_t *vm,
                               uint64_t address,
                               const void *data,
                               size_t size);

// Copies out of guest memory.
rj_status_t wavesmith_vm_read(const struct rj_vm_t *vm, uint64_t address, void *data, size_t size);

// Queues a loaded kernel after those launched before. Up to 256 launches can be waiting.
rj_status_t wavesmith_vm_launch(const struct rj_vm_t *vm, const struct wavesmith_launch_t *launch);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#ifdef __cplusplus
extern "C" {
#endif

// A handle is freed once it has been destroyed and has no references. These accept null.
void rj_vm_retain(rj_vm_t *handle);
void rj_vm_release(rj_vm_t *handle);
void rj_vm_destroy(rj_vm_t *handle);
void rj_code_executable_retain(rj_code_executable_t *handle);
void rj_code_executable_release(rj_code_executable_t *handle);
void rj_code_executable_destroy(rj_code_executable_t *handle);
void rj_code_object_retain(rj_code_object_t *handle);
void rj_code_object_release(rj_code_object_t *handle);
void rj_code_object_destroy(rj_code_object_t *handle);
void rj_code_decoder_retain(rj_code_decoder_t *handle);
void rj_code_decoder_release(rj_code_decoder_t *handle);
void rj_code_decoder_destroy(rj_code_decoder_t *handle);
void rj_code_inst_list_retain(rj_code_inst_list_t *handle);
void rj_code_inst_list_release(rj_code_inst_list_t *handle);
void rj_code_inst_list_destroy(rj_code_inst_list_t *handle);
void rj_code_basic_block_list_retain(rj_code_basic_block_list_t *handle);
void rj_code_basic_block_list_release(rj_code_basic_block_list_t *handle);
void rj_code_basic_block_list_destroy(rj_code_basic_block_list_t *handle);
void rj_code_basic_block_retain(rj_code_basic_block_t *handle);
void rj_code_basic_block_release(rj_code_basic_block_t *handle);
void rj_code_basic_block_destroy(rj_code_basic_block_t *handle);

#ifdef __cplusplus
}
#endif
