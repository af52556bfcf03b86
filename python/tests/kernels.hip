#define KERNEL __attribute__((global)) void
#define ITEM __builtin_amdgcn_workitem_id_x()

KERNEL scalars(double* out, float a, int b, double c, unsigned char d, long e, _Float16 f, bool g) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f, out[6] = g;
}

extern "C" KERNEL untyped(double* out, float a, int b) { out[0] = a, out[1] = b; }

struct Job {
    char tag;
    double* out;
    float value;
};
KERNEL structure(Job job) { job.out[0] = job.tag + job.value; }

template <class T>
KERNEL copy(T* to, const T* from, int stride) {
    to[ITEM] = from[int(ITEM) * stride];
}
template KERNEL copy(int*, const int*, int);
template KERNEL copy(short*, const short*, int);

KERNEL follow(int* out, int** table) { out[ITEM] = *table[ITEM]; }

// Each workgroup counts in flags[1] until flags[0] is set.
KERNEL spin(int* flags) {
    while (!__atomic_load_n(flags, __ATOMIC_ACQUIRE)) __atomic_fetch_add(flags + 1, 1, __ATOMIC_RELAXED);
}

__attribute__((device)) int calls;
KERNEL count(int* out) { *out = ++calls; }
KERNEL count_for_ever() {
    for (;;) *(volatile int*)&calls = calls + 1;
}

KERNEL reverse(int* data, int has_barrier) {
    __attribute__((shared)) int tile[128];
    tile[ITEM] = data[ITEM];
    if (has_barrier) {
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
        __builtin_amdgcn_s_barrier();
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    }
    data[ITEM] = tile[127 - ITEM];
}
