// Kernels that differ in what limits their occupancy, with a call and a loop.
#define ID __builtin_amdgcn_workitem_id_x()

__attribute__((noinline)) static float bend(float x, int n) {
    for (int i = 0; i < n; i++) x = x < 0 ? x * x : x / 3 - 1;
    return x;
}

kernel void calls(global float* data, int n) { data[ID] = bend(data[ID], n); }

kernel void halves(global half* data) {
    float sum = 0;
    for (int i = 0; i < 8; i++) sum += (float)((global _Float16*)data)[ID * i];
    ((global _Float16*)data)[ID] *= (_Float16)sum;
}

kernel void many_vgprs(global int* out) {
    __asm__ volatile("" ::: "v150");
    out[0] = 1;
}

kernel void many_sgprs(global int* out) {
    __asm__ volatile("" ::: "s93");
    out[0] = 1;
}

__attribute__((reqd_work_group_size(128, 1, 1))) kernel void much_lds(global double* data) {
    local volatile double tile[3000];
    tile[ID] = data[ID];
    data[ID] = tile[2999 - ID] * 0.1;
}

__attribute__((reqd_work_group_size(832, 1, 1))) kernel void odd_size(global long* data) {
    data[ID] = data[ID] * 0x123456789 >> 7;
}
