// Generates text with every layer on the GPU, and holds each step's logits against the CPU's.
//
// With quantised weights each back end rounds activations to 8 bits in its own way. So both are
// compared with the CPU on the same weights in f32, where nothing is rounded.
#include <llama.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

static void require(bool condition, const char* complaint) {
    if (!condition) fprintf(stderr, "%s\n", complaint), exit(1);
}

static llama_context* load(const char* path, ggml_backend_dev_t device) {
    ggml_backend_dev_t devices[] = {device, nullptr};
    llama_model_params placement = llama_model_default_params();
    placement.devices = devices;
    placement.n_gpu_layers = device ? 999 : 0;
    llama_model* model = llama_model_load_from_file(path, placement);
    require(model, "cannot load the model");
    llama_context_params settings = llama_context_default_params();
    settings.n_ctx = 256;
    settings.n_threads = settings.n_threads_batch = 1;
    return llama_init_from_model(model, settings);
}

static std::vector<float> next_logits(llama_context* context, std::vector<llama_token> tokens) {
    require(!llama_decode(context, llama_batch_get_one(tokens.data(), tokens.size())), "cannot decode");
    const float* logits = llama_get_logits_ith(context, -1);
    return {logits, logits + llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)))};
}

// The squared error, as a fraction of the squared logits.
static double error(const std::vector<float>& got, const std::vector<float>& expected) {
    double wrong = 0, total = 0;
    for (size_t i = 0; i < got.size(); i++) {
        wrong += std::pow(got[i] - expected[i], 2);
        total += std::pow(expected[i], 2);
    }
    require(std::isfinite(wrong), "a logit is not a number");
    return wrong / total;
}

int main(int argc, char** argv) {
    require(argc == 4, "usage: llama_logits MODEL.gguf SAME_WEIGHTS_IN_F32.gguf GREATEST_ERROR");
    auto log_errors = [](ggml_log_level level, const char* text, void*) {
        if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
    };
    llama_log_set(log_errors, nullptr);
    ggml_backend_load_all();
    ggml_backend_dev_t device = ggml_backend_dev_by_name("ROCm0");
    require(device, "there is no GPU");
    llama_context *gpu = load(argv[1], device), *cpu = load(argv[1], nullptr), *exact = load(argv[2], nullptr);
    const llama_vocab* vocabulary = llama_model_get_vocab(llama_get_model(gpu));

    std::string text = "Here are some facts about the countries of Europe. The capital of France is";
    std::vector<llama_token> tokens(text.size());
    tokens.resize(llama_tokenize(vocabulary, text.data(), text.size(), tokens.data(), tokens.size(), true, false));
    double gpu_error = 0, cpu_error = 0;
    for (int step = 0; step < 8; step++) {
        std::vector<float> got = next_logits(gpu, tokens), expected = next_logits(exact, tokens);
        gpu_error = std::max(gpu_error, error(got, expected));
        cpu_error = std::max(cpu_error, error(next_logits(cpu, tokens), expected));
        tokens = {llama_token(std::max_element(got.begin(), got.end()) - got.begin())};
        char piece[64];
        text.append(piece, llama_token_to_piece(vocabulary, tokens[0], piece, sizeof piece, 0, false));
    }
    printf("%s\nworst errors: GPU %g, CPU %g\n", text.c_str(), gpu_error, cpu_error);
    require(gpu_error <= atof(argv[3]), "the logits differ");
    require(text.find("is Paris") != text.npos, "the text is wrong");
}
