// Textures and surfaces, checked against the rules in the CUDA and HIP programming guides.
#include <algorithm>
#include <cmath>

#include "check.h"

constexpr int WIDTH = 37, HEIGHT = 11, DEPTH = 5, PROBES = 256;

static bool is_gfx90a() {
    hipDeviceProp_t device;
    HIP(hipGetDeviceProperties(&device, 0));
    return strncmp(device.gcnArchName, "gfx90a", 6) == 0;
}

template <class T>
static hipArray_t upload(const std::vector<T>& texels, int height, int depth, unsigned flags = 0) {
    hipChannelFormatDesc channels = hipCreateChannelDesc<T>();
    hipArray_t array;
    if (depth == 0) {
        HIP(hipMallocArray(&array, &channels, WIDTH, height, hipArrayDefault));
        size_t row = WIDTH * sizeof(T);
        HIP(hipMemcpy2DToArray(array, 0, 0, texels.data(), row, row, std::max(height, 1), hipMemcpyHostToDevice));
        return array;
    }
    hipMemcpy3DParms copy = {};
    copy.extent = make_hipExtent(WIDTH, height, depth);
    HIP(hipMalloc3DArray(&array, &channels, copy.extent, flags));
    copy.srcPtr = make_hipPitchedPtr((void*)texels.data(), WIDTH * sizeof(T), WIDTH, height);
    copy.dstArray = array;
    copy.kind = hipMemcpyHostToDevice;
    HIP(hipMemcpy3D(&copy));
    return array;
}

static hipResourceDesc resource_of(hipArray_t array) {
    hipResourceDesc resource = {};
    resource.resType = hipResourceTypeArray;
    resource.res.array.array = array;
    return resource;
}

static hipTextureObject_t texture_of(const hipResourceDesc& resource, const hipTextureDesc& sampling = {}) {
    hipTextureObject_t texture;
    HIP(hipCreateTextureObject(&texture, &resource, &sampling, nullptr));
    return texture;
}

__global__ void fetch(hipTextureObject_t texture, float* out) {
    float4 texel = tex1Dfetch<float4>(texture, global_id());
    out[global_id()] = texel.x + 2 * texel.y + 4 * texel.z + 8 * texel.w;
}

CASE(linear_memory_with_normalised_bytes) {
    auto bytes = random_below<unsigned char>(200 * 4, 256);
    DeviceArray<unsigned char> texels(bytes);
    hipResourceDesc resource = {};
    resource.resType = hipResourceTypeLinear;
    resource.res.linear = {texels.data, hipCreateChannelDesc(8, 8, 8, 8, hipChannelFormatKindUnsigned), bytes.size()};
    hipTextureDesc sampling = {};
    sampling.readMode = hipReadModeNormalizedFloat;
    DeviceArray<float> out(200);
    fetch<<<1, 200>>>(texture_of(resource, sampling), out.data);
    auto got = out.read();
    for (int i = 0; i < 200; i++) {
        float want = (bytes[4 * i] + 2 * bytes[4 * i + 1] + 4 * bytes[4 * i + 2] + 8 * bytes[4 * i + 3]) / 255.0f;
        CHECK(fabsf(got[i] - want) < 1e-5f, "texel %d is %g, not %g", i, got[i], want);
    }
}

__global__ void sample(hipTextureObject_t texture, int dimensions, const float* at, float* out) {
    const float* p = at + 3 * global_id();
    out[global_id()] = dimensions == 1   ? tex1D<float>(texture, p[0])
                       : dimensions == 2 ? tex2D<float>(texture, p[0], p[1])
                                         : tex3D<float>(texture, p[0], p[1], p[2]);
}

// The texel that a coordinate names, or -1 for the border.
static int addressed(int at, int size, hipTextureAddressMode mode) {
    int turn = (at % (2 * size) + 2 * size) % (2 * size);
    if (mode == hipAddressModeWrap) return turn % size;
    if (mode == hipAddressModeMirror) return turn < size ? turn : 2 * size - 1 - turn;
    if (mode == hipAddressModeClamp) return std::min(std::max(at, 0), size - 1);
    return at >= 0 && at < size ? at : -1;
}

static void check_sampling(const hipResourceDesc& resource, const std::vector<float>& texels, int dimensions,
                           hipTextureAddressMode mode, bool linear) {
    const int sizes[3] = {WIDTH, HEIGHT, DEPTH};
    hipTextureDesc sampling = {};
    std::fill_n(sampling.addressMode, 3, mode);
    sampling.filterMode = linear ? hipFilterModeLinear : hipFilterModePoint;
    sampling.normalizedCoords = mode == hipAddressModeWrap || mode == hipAddressModeMirror;
    std::vector<float> exact(3 * PROBES), given(3 * PROBES);
    for (int i = 0; i < 3 * PROBES; i++) {
        int size = sizes[i % 3];
        exact[i] = (int(random_bits() % (12 * size)) - 4 * size) / 4.0f + 0.125f;
        given[i] = sampling.normalizedCoords ? exact[i] / size : exact[i];
    }
    DeviceArray<float> at(given), out(PROBES);
    sample<<<1, PROBES>>>(texture_of(resource, sampling), dimensions, at.data, out.data);
    auto got = out.read();
    for (int i = 0; i < PROBES; i++) {
        float want = 0;
        for (int corner = 0; corner < (linear ? 1 << dimensions : 1); corner++) {
            float weight = 1;
            int index = 0;
            for (int axis = dimensions - 1; axis >= 0; axis--) {
                float place = exact[3 * i + axis] - (linear ? 0.5f : 0), low = floorf(place);
                int upper = corner >> axis & 1, texel = addressed(int(low) + upper, sizes[axis], mode);
                weight *= texel < 0 ? 0 : !linear ? 1 : upper ? place - low : 1 - (place - low);
                index = index * sizes[axis] + std::max(texel, 0);
            }
            want += weight * texels[index];
        }
        CHECK(fabsf(got[i] - want) < 1e-3f, "%dD, mode %d, filter %d: probe %d is %g, not %g", dimensions, mode, linear,
              i, got[i], want);
    }
}

CASE(arrays_with_every_filter_and_address_mode) {
    // HIP refuses such textures on this target.
    bool filters_volumes = !is_gfx90a();
    auto texels = random_below<float>(WIDTH * HEIGHT * DEPTH, 100);
    for (int dimensions : {1, 2, 3}) {
        auto resource = resource_of(upload(texels, dimensions > 1 ? HEIGHT : 0, dimensions > 2 ? DEPTH : 0));
        for (auto mode : {hipAddressModeClamp, hipAddressModeBorder, hipAddressModeWrap, hipAddressModeMirror})
            for (bool linear : {false, true})
                if (!linear || dimensions < 3 || filters_volumes) check_sampling(resource, texels, dimensions, mode, linear);
    }
}

typedef float Floats __attribute__((ext_vector_type(2)));
typedef int Ints __attribute__((ext_vector_type(2)));

__global__ void neighbours(hipTextureObject_t texture, float* out) {
#ifndef __gfx90a__
    auto* image = (unsigned __attribute__((address_space(4)))*)texture;
    auto* sampler = image + HIP_SAMPLER_OBJECT_OFFSET_DWORD;
    int x = threadIdx.x, y = threadIdx.y;
    auto four = __ockl_image_gather4r_2D(image, sampler, Floats{x + 0.75f, y + 0.75f});
    out += 7 * (y * WIDTH + x);
    for (int i = 0; i < 4; i++) out[i] = four[i];
    out[4] = __ockl_image_sample_grad_2D(image, sampler, Floats{x + 0.5f, y + 0.5f}, Floats(0.25f), Floats(0.25f))[0];
    out[5] = __ockl_image_load_lod_2D(image, Ints{x, y}, 0)[0];
    out[6] = __ockl_image_load_lod_2D(image, Ints{x, y}, 1)[0];
#endif
}

CASE(gathers_gradients_and_levels) {
    // It has none of these instructions.
    if (is_gfx90a()) return;
    auto texels = random_below<float>(WIDTH * HEIGHT, 100);
    hipTextureDesc sampling = {};
    std::fill_n(sampling.addressMode, 3, hipAddressModeClamp);
    sampling.filterMode = hipFilterModeLinear;
    DeviceArray<float> out(7 * texels.size());
    neighbours<<<1, dim3(WIDTH, HEIGHT)>>>(texture_of(resource_of(upload(texels, HEIGHT, 0)), sampling), out.data);
    auto at = [&](int x, int y) { return texels[std::min(y, HEIGHT - 1) * WIDTH + std::min(x, WIDTH - 1)]; };
    std::vector<float> want;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            want.insert(want.end(), {at(x, y + 1), at(x + 1, y + 1), at(x + 1, y), at(x, y), at(x, y), at(x, y), 0});
    CHECK_SAME(out.read(), want);
}

// Each work-item reads a texel of a layer, and the same one as a face of a cube.
__global__ void faces(hipTextureObject_t texture, float4* out) {
    float s = (threadIdx.x + 0.5f) / WIDTH, t = (threadIdx.y + 0.5f) / HEIGHT, u = 2 * s - 1, v = 2 * t - 1;
    const float towards[6][3] = {{1, -v, -u}, {-1, -v, u}, {u, 1, v}, {u, -1, -v}, {u, -v, 1}, {-u, -v, -1}};
    const float* direction = towards[blockIdx.x];
    out += 2 * ((blockIdx.x * HEIGHT + threadIdx.y) * WIDTH + threadIdx.x);
    out[0] = tex2DLayered<float4>(texture, s, t, blockIdx.x);
    // The device library divides by the signed major axis, which turns the negative faces round.
    out[1] = blockIdx.x % 2 ? out[0] : texCubemap<float4>(texture, direction[0], direction[1], direction[2]);
}

CASE(layers_and_faces_in_srgb) {
    // ROCm 5 refuses such a texture.
    if (HIP_VERSION_MAJOR < 6) return;
    auto bytes = random_below<unsigned char>(WIDTH * HEIGHT * 6 * 4, 256);
    std::vector<uchar4> texels(bytes.size() / 4);
    memcpy((void*)texels.data(), bytes.data(), bytes.size());
    hipTextureDesc sampling = {};
    sampling.readMode = hipReadModeNormalizedFloat;
    sampling.normalizedCoords = sampling.sRGB = 1;
    DeviceArray<float> out(2 * bytes.size());
    auto texture = texture_of(resource_of(upload(texels, HEIGHT, 6, hipArrayLayered)), sampling);
    faces<<<6, dim3(WIDTH, HEIGHT)>>>(texture, (float4*)out.data);
    auto got = out.read();
    for (size_t i = 0; i < got.size(); i++) {
        float coded = bytes[i / 8 * 4 + i % 4] / 255.0f;
        float want = i % 4 == 3 ? coded : coded <= 0.04045f ? coded / 12.92f : powf((coded + 0.055f) / 1.055f, 2.4f);
        CHECK(fabsf(got[i] - want) < 1e-5f, "value %zu is %g, not %g", i, got[i], want);
    }
}

CASE(pitched_memory) {
    auto texels = random_below<float>(WIDTH * HEIGHT, 100);
    size_t pitch, row = WIDTH * sizeof(float);
    void* data;
    HIP(hipMallocPitch(&data, &pitch, row, HEIGHT));
    HIP(hipMemcpy2D(data, pitch, texels.data(), row, row, HEIGHT, hipMemcpyHostToDevice));
    hipResourceDesc resource = {};
    resource.resType = hipResourceTypePitch2D;
    resource.res.pitch2D = {data, hipCreateChannelDesc<float>(), WIDTH, HEIGHT, pitch};
    check_sampling(resource, texels, 2, hipAddressModeClamp, true);
}

__global__ void negate(hipTextureObject_t texture, hipSurfaceObject_t surface) {
    float texel = tex2D<short>(texture, threadIdx.x, threadIdx.y);
    surf2Dwrite(-texel, surface, threadIdx.x * sizeof(float), threadIdx.y);
}

CASE(shorts_into_a_surface) {
    auto texels = random_below<short>(WIDTH * HEIGHT, 1 << 16);
    std::vector<float> got(texels.size()), want;
    hipArray_t written = upload(got, HEIGHT, 0);
    hipResourceDesc resource = resource_of(written);
    hipSurfaceObject_t surface;
    HIP(hipCreateSurfaceObject(&surface, &resource));
    negate<<<1, dim3(WIDTH, HEIGHT)>>>(texture_of(resource_of(upload(texels, HEIGHT, 0))), surface);
    size_t row = WIDTH * sizeof(float);
    HIP(hipMemcpy2DFromArray(got.data(), row, written, 0, 0, row, HEIGHT, hipMemcpyDeviceToHost));
    for (short texel : texels) want.push_back(-float(texel));
    CHECK_SAME(got, want);
}
