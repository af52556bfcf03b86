// An RCCL all-reduce over two GPUs: in one process, or with a GPU for each MPI rank.
#include <mpi.h>
#include <rccl/rccl.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define TRY(call) \
    if (int error = (call)) fprintf(stderr, "%s failed with error %d\n", #call, error), exit(1)

constexpr int GPUS = 2;

static float input(int gpu, size_t index) { return float(index % 1009 * (gpu + 2) + gpu); }

int main(int argc, char** argv) {
    int rank, ranks;
    TRY(MPI_Init(&argc, &argv));
    TRY(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    TRY(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
    ncclUniqueId id;
    if (rank == 0) TRY(ncclGetUniqueId(&id));
    TRY(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD));

    auto on_own_gpus = [&](auto action) {
        for (int gpu = rank; gpu < GPUS; gpu += ranks) {
            TRY(hipSetDevice(gpu));
            action(gpu);
        }
    };
    ncclComm_t communicators[GPUS];
    TRY(ncclGroupStart());
    on_own_gpus([&](int gpu) { TRY(ncclCommInitRank(&communicators[gpu], GPUS, id, gpu)); });
    TRY(ncclGroupEnd());

    // RCCL picks its protocol by size.
    for (size_t count : {100, 50'001, 3'000'000}) {
        float* buffers[GPUS];
        std::vector<float> values(count);
        on_own_gpus([&](int gpu) {
            for (size_t i = 0; i < count; i++) values[i] = input(gpu, i);
            TRY(hipMalloc(&buffers[gpu], count * sizeof(float)));
            TRY(hipMemcpy(buffers[gpu], values.data(), count * sizeof(float), hipMemcpyDefault));
        });
        TRY(ncclGroupStart());
        on_own_gpus([&](int gpu) {
            TRY(ncclAllReduce(buffers[gpu], buffers[gpu], count, ncclFloat, ncclSum, communicators[gpu], nullptr));
        });
        TRY(ncclGroupEnd());
        on_own_gpus([&](int gpu) {
            TRY(hipMemcpy(values.data(), buffers[gpu], count * sizeof(float), hipMemcpyDefault));
            for (size_t i = 0; i < count; i++) TRY(values[i] != input(0, i) + input(1, i));
            printf("GPU %d has the right %zu sums\n", gpu, count);
        });
    }
    on_own_gpus([&](int gpu) { TRY(ncclCommDestroy(communicators[gpu])); });
    TRY(MPI_Finalize());
}
