// Machines in the default mode: kernels, checkpoints, bare programs and mistakes.
#include "expect.h"

enum { GROUPS = 12, ITEMS = GROUPS * 128 };

static void launch_scan(rj_vm_t *vm, uint64_t values, uint32_t groups) {
  uint32_t rotation = 7;
  wavesmith_bytes_t arguments[] = {{&values, 8}, {&rotation, 4}};
  OK(wavesmith_vm_launch(vm, &(wavesmith_launch_t){"scan", {groups, 1, 1}, {128, 1, 1}, 0, arguments, 2}));
}

static void scan_on_host(uint32_t *values) {
  for (uint32_t i = 0, sum = 0; i < ITEMS; i++) {
    sum = (i % 128 ? sum : 0) + values[i];
    values[i] += sum;
  }
}

static int holds(rj_vm_t *vm, uint64_t address, const uint32_t *expected) {
  uint32_t found[ITEMS];
  OK(wavesmith_vm_read(vm, address, found, sizeof found));
  return !memcmp(found, expected, sizeof found);
}

static void checkpoint_in_mid_run(const char *json, int steps) {
  rj_vm_t *original, *copy;
  uint64_t address, ticks;
  uint32_t values[ITEMS];
  for (uint32_t i = 0; i < ITEMS; i++)
    values[i] = i * i;
  OK(rj_vm_create_from_string(json, RJ_VM_MODE_DEFAULT, &original));
  OK(wavesmith_vm_load(original, "kernels.hsaco"));
  OK(wavesmith_vm_allocate(original, sizeof values, &address));
  OK(wavesmith_vm_write(original, address, values, sizeof values));
  for (int i = 0; i < 2; i++) {
    launch_scan(original, address, GROUPS);
    scan_on_host(values);
  }
  for (int i = 0, active; i < steps; i++) {
    OK(rj_vm_step(original, &active));
    EXPECT(active);
  }
  OK(rj_vm_save_checkpoint(original, "saved", steps));
  EXPECT(!holds(original, address, values));
  OK(rj_vm_run(original, &ticks));
  EXPECT(ticks > 0 && holds(original, address, values));
  rj_vm_destroy(original);

  OK(rj_vm_restore_checkpoint("saved", &copy));
  OK(rj_vm_run(copy, NULL));
  EXPECT(holds(copy, address, values));

  // The copy still knows its code, and the exact size of its buffer.
  launch_scan(copy, address, GROUPS + 1);
  FAILS(rj_vm_run(copy, NULL), ERROR, "in workgroup (12, 0, 0)");
  FAILS(rj_vm_save_checkpoint(copy, "saved", 0), ERROR, "faulted");
  rj_vm_destroy(copy);
}

static void many_launches(void) {
  rj_vm_t *vm;
  uint64_t address;
  uint32_t first;
  OK(rj_vm_create_from_string(JSON({"vm": {"arch": "cdna3"}}), RJ_VM_MODE_DEFAULT, &vm));
  OK(wavesmith_vm_load(vm, "kernels.hsaco"));
  OK(wavesmith_vm_allocate(vm, 512, &address));
  for (uint32_t i = 0; i < 5000; i++) {
    OK(wavesmith_vm_write(vm, address, &i, 4));
    launch_scan(vm, address, 1);
    OK(rj_vm_run(vm, NULL));
    OK(wavesmith_vm_read(vm, address, &first, 4));
    EXPECT(first == 2 * i);
  }
  rj_vm_destroy(vm);
}

static void bare_program(void) {
  FILE *code = fopen("code.bin", "wb"), *json = fopen("machine.json", "w");
  fwrite(STORE_IDS, sizeof STORE_IDS, 1, code);
  fputs(JSON({"max_ticks": 2, "vm": {"arch": "cdna3", "programs": [
                {"binary_path": "code.bin", "base_addr": 4096, "dispatches": [
                  {"kernel_entry_pc": 4096, "workgroup_count": 3, "wfs_per_workgroup": 1}]}]}}), json);
  EXPECT(!fclose(code) && !fclose(json));
  rj_vm_t *vm;
  OK(rj_vm_create("machine.json", RJ_VM_MODE_DEFAULT, &vm));
  rj_vm_retain(vm);
  rj_vm_destroy(vm);
  for (uint32_t run = 0, last; run < 2; run++) {
    uint64_t ticks;
    OK(rj_vm_run(vm, &ticks));
    OK(wavesmith_vm_read(vm, 0x9000 + 4 * 63, &last, 4));
    EXPECT(ticks == 2 - run && last == 64 + run);
  }
  rj_vm_release(vm);
}

static void mistakes(void) {
  rj_vm_t *vm;
  FAILS(rj_vm_create_from_string(JSON({"vm": {"arch": "bogus"}}), 0, &vm), INVALID_ARGUMENT, "vm.arch");
  FAILS(rj_vm_create_from_string(JSON({"vm": {}}), 0, &vm), INVALID_ARGUMENT, "vm.arch");
  FAILS(rj_vm_create_from_string(NULL, 0, &vm), INVALID_ARGUMENT, "null");
  FAILS(rj_vm_create("missing.json", 0, &vm), INVALID_FILE, "No such file");
  FAILS(rj_vm_restore_checkpoint("kernels.hsaco", &vm), INVALID_FILE, "bad checkpoint");
  FAILS(rj_vm_step(NULL, NULL), INVALID_ARGUMENT, "null");
  EXPECT(!vm);
  rj_vm_destroy(NULL);

  OK(rj_vm_create_from_string(JSON({"vm": {"arch": "rdna3"}}), RJ_VM_MODE_DEFAULT, &vm));
  OK(rj_vm_run(vm, NULL));
  FAILS(wavesmith_vm_load(vm, "kernels.hsaco"), INVALID_CODE_OBJECT, "gfx942");
  FAILS(wavesmith_vm_write(vm, 64, "x", 1), INVALID_ARGUMENT, "not mapped");
  FAILS(rj_vm_device_open(vm, 0, NULL), UNSUPPORTED, "LOCAL");
  rj_vm_destroy(vm);
}

int main(void) {
  checkpoint_in_mid_run(JSON({"vm": {"arch": "cdna3"}}), 5);
  checkpoint_in_mid_run(JSON({"vm": {"arch": "cdna3"}, "exec_mode": "clocked"}), 60);
  many_launches();
  bare_program();
  mistakes();
}
