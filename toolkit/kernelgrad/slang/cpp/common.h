// What a module and the runtime both need after prelude.h, which is slangc's. The build supplies that,
// and CHECKED, RACES and MAX_TENSORS.
#include <setjmp.h>
#include <stdio.h>

#include <type_traits>

#define INLINE inline __attribute__((always_inline))
#define COLD __attribute__((noinline, cold))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

// Inside this namespace our checked types hide the prelude's unchecked ones of the same names.
namespace cpu {
#include "faults.h"
#include "vectors.h"
#include "tensor.h"
#include "worker.h"
}  // namespace cpu
