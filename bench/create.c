// The time and memory that a process's first machine takes: a full MI300X, from rocjitsu's JSON.
#include <err.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
#include <wavesmith.h>

#define JSON(...) #__VA_ARGS__

static const char MI300X[] = JSON({
  "vm": {"arch": "cdna3", "gpu": {"device": {"simd_count": 1216}}},
  "topology": {
    "root": {"name": "soc", "type": "soc", "children": [
      {"name": "xcd[0:8]", "type": "xcd", "children": [
        {"name": "l2", "type": "l2_cache"},
        {"name": "cp", "type": "command_processor"},
        {"name": "se[0:4]", "type": "shader_engine", "children": [{"name": "cu[0:10]", "type": "compute_unit"}]}]}]},
    "links": [
      {"pattern": "xcd[n/40].cp.req_[n%40] -> xcd[n/40].se[n/10%4].cu[n%10].cpl", "for_ranges": [{"var_name": "n", "end": 320}]},
      {"pattern": "xcd[n/40].se[n/10%4].cu[n%10].req -> xcd[n/40].l2.cpl_[n%40]", "for_ranges": [{"var_name": "n", "end": 320}]}]}});

static double milliseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec * 1e-6;
}

int main(int argc, char **argv) {
  rj_vm_t *vm;
  double start = milliseconds();
  if (rj_vm_create_from_string(MI300X, argc > 1 ? RJ_VM_MODE_LOCAL : RJ_VM_MODE_DEFAULT, &vm))
    errx(1, "%s", wavesmith_last_error());
  double time = milliseconds() - start;
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%.2f ms, %.1f MiB in the whole process\n", time, usage.ru_maxrss / 1024.0);
  rj_vm_destroy(vm);
}
