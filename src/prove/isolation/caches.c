#include "prove/isolation/caches.h"

#include "prove/isolation/layers.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_PLACES = 4 };

typedef struct {
    bool is_compilers;
    /* Each is a variable, and then any path below its value. The first whose variable is set counts. */
    const char *places[MAX_PLACES];
} cache;

#define HUGGING_FACE(variable, name) \
    {variable, "HF_HOME/" name, "XDG_CACHE_HOME/huggingface/" name, "HOME/.cache/huggingface/" name}

static const cache caches[] = {
    {false, HUGGING_FACE("HF_HUB_CACHE", "hub")},
    {false, HUGGING_FACE("HF_XET_CACHE", "xet")},
    {false, HUGGING_FACE("HF_DATASETS_CACHE", "datasets")},
    {false, {"TORCH_HOME/hub", "XDG_CACHE_HOME/torch/hub", "HOME/.cache/torch/hub"}},
    {true, {"TORCHINDUCTOR_CACHE_DIR"}},
    {true, {"TRITON_CACHE_DIR", "TRITON_HOME/.triton/cache", "HOME/.triton/cache"}},
    {true, {"TORCH_EXTENSIONS_DIR", "XDG_CACHE_HOME/torch_extensions", "HOME/.cache/torch_extensions"}},
    {true, {"PYTORCH_KERNEL_CACHE_PATH", "XDG_CACHE_HOME/torch/kernels", "HOME/.cache/torch/kernels"}},
    {true, {"CUDA_CACHE_PATH", "HOME/.nv/ComputeCache"}},
};

/* Returns false if the cache does not exist. */
static bool locate(const cache *each, hs_path *folder) {
    for (size_t i = 0; i < MAX_PLACES && each->places[i]; i++) {
        char variable[32] = {0};
        size_t len = strcspn(each->places[i], "/");
        assert(len < sizeof variable);
        const char *value = getenv(memcpy(variable, each->places[i], len));
        if (value && *value)
            return realpath(hs_path_under(value, each->places[i] + len).text, folder->text) != NULL;
    }
    return false;
}

static bool contains(const char *folder, const char *path) {
    hs_path real;
    return path && realpath(path, real.text) && hs_path_is_within(real.text, folder);
}

static bool may_stay_real(const char *folder, const char *scratch, const char *run_folder) {
    return !contains(folder, ".") && !contains(folder, getenv("HOME")) && !contains(folder, scratch) &&
           !hs_is_staged(run_folder, folder) && !strchr(folder, '\n');
}

static hs_status move_to_scratch(const char *variable, const char *scratch, hs_error *err) {
    hs_path parent = hs_path_under(scratch, "caches");
    hs_path folder = hs_path_under(parent.text, variable);
    bool ok = (mkdir(parent.text, 0700) == 0 || errno == EEXIST) &&
              (mkdir(folder.text, 0700) == 0 || errno == EEXIST) && setenv(variable, folder.text, 1) == 0;
    return ok ? HS_OK : hs_fail_os(err, folder.text);
}

hs_status hs_caches_set_up(const char *scratch, const char *run_folder, hs_paths *real_folders,
                           hs_error *err) {
    for (const cache *each = caches; each < caches + HS_COUNT(caches); each++) {
        hs_path folder;
        if (locate(each, &folder) && may_stay_real(folder.text, scratch, run_folder)) {
            if (!hs_paths_add(real_folders, folder.text))
                return hs_fail_memory(err);
        } else if (each->is_compilers) {
            HS_TRY(move_to_scratch(each->places[0], scratch, err));
        }
    }
    return HS_OK;
}
