// A module. The build supplies program.inc (the generated CUDA) and entries.inc (an ENTRY for each kernel).
#include "prelude.h"  // first, where a compiler can take its precompiled form

#include "common.h"

namespace cpu {
#include "intrinsics.h"
#include "blocks.h"

// As member functions, kernels read threadIdx from `this`, which is much cheaper than a
// shared library's thread-local storage.
struct Program : BlockWorker {
#include "program.inc"

#define ENTRY(name, sweep, ...)                                                           \
    void run_##name(int64_t begin, int64_t end) {                                         \
        auto kernel = [this](const auto&... a) __attribute__((always_inline)) { __kernel__##name(a...); }; \
        sweep(begin, end, kernel, ##__VA_ARGS__);                                         \
    }
#include "entries.inc"
#undef ENTRY
};
static_assert(sizeof(Program) == sizeof(Worker), "the runtime makes only Workers");
}  // namespace cpu

#define ENTRY(name, ...)                                                                           \
    SLANG_PRELUDE_EXPORT int launch_##name(const cpu::Request* request, const cpu::Python* python, \
                                           cpu::Fault* fault) {                                    \
        return cpu::launch(cpu::Run(&cpu::Program::run_##name), *request, *python, *fault);        \
    }
#include "entries.inc"
