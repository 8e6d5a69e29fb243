// One core's share of a launch: the thread indices, and atomic operations.
//
// Every gradient access is atomic on a GPU. A processor's atomic instructions would make two cores
// slower than one, so instead:
//  - a worker that runs alone uses plain arithmetic;
//  - additions into a small tensor go to the worker's own copy, which is added in at the end;
//  - anything else locks a stretch of memory, and keeps the lock while it stays in that stretch.

// What cpu.py packs. The TensorViews follow it, and then the scalars, 8 bytes each.
struct Request {
    uint3 block, grid;
    int64_t threads, cores, stack_bytes, tensors, shared_variables;
    int64_t grain;  // how many threads must stay together on one worker: 1, or a block's
    const TensorView* views() const { return (const TensorView*)(this + 1); }
};

struct Team;
struct Region;

struct Worker {
    static constexpr size_t STRETCH = 4096, SMALL_TENSOR = 1 << 20;
    static constexpr int FUEL = 1 << 12;

    // Where this worker may update one tensor with plain arithmetic.
    struct Window {
        uintptr_t shift;    // from the tensor to its private copy, or 0
        uintptr_t stretch;  // which one is locked, or 0
        int* lock;
        void (*merge)(Worker&, int slot);  // set while the window is a private copy
        bool copy_refused;
    };

    uint3 threadIdx, blockIdx, blockDim, gridDim;
    bool alone, keeps_locks, is_caller;
    int fuel, site;
    int call;  // the kernel's line, while it is in a function that has a barrier
    int64_t chunk_start;
    const Request* request;
    Team* team;
    Window windows[MAX_TENSORS + 1];  // the last is for addresses whose tensor is not known
    void *shared_memory, *frames;  // of the running block, in blocks.h
    size_t shared_bytes;
    uint32_t barriers;
    Region* regions;
    Fault fault;
    jmp_buf escape;

    int64_t thread_in_block() const { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
    int64_t thread_number() const {
        int64_t block = (int64_t(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        return block * blockDim.x * blockDim.y * blockDim.z + thread_in_block();
    }

    const TensorView& view(int slot) const { return request->views()[slot]; }
    // With its slot known to the compiler, a tensor's window is at a fixed place.
    INLINE TensorView tensor(int slot) const {
        TensorView copy = view(slot);
        copy.slot = slot;
        return copy;
    }
    template <class T, class Packed>
    T scalar(int i) const { return T(((const Packed*)&view(request->tensors))[i]); }

    template <class Kernel, class... A>
    INLINE void sweep_threads(int64_t begin, int64_t end, Kernel kernel, const A... arguments) {
        const uint3 b = blockDim, g = gridDim;
        int64_t size = b.x * b.y * b.z, t = begin % size, block = begin / size;
        threadIdx = make_uint3(t % b.x, t / b.x % b.y, t / b.x / b.y);
        blockIdx = make_uint3(block % g.x, block / g.x % g.y, block / g.x / g.y);
        while (begin < end) {
            uint x = threadIdx.x, stop = end - begin < b.x - x ? x + (end - begin) : b.x;
            begin += stop - x;
            for (; x < stop; x++) {
                threadIdx.x = x;
                kernel(arguments...);
            }
            threadIdx.x = 0;
            if (carry(threadIdx.y, b.y) && carry(threadIdx.z, b.z) && carry(blockIdx.x, g.x) &&
                carry(blockIdx.y, g.y))
                blockIdx.z++;
        }
    }
    static INLINE bool carry(uint& digit, uint base) { return ++digit == base && (digit = 0, true); }

    // Runs on every trip of every loop, so that even an endless one can be interrupted.
    INLINE void trip() {
        if (CHECKED && UNLIKELY(--fuel == 0)) refuel();
    }
    // Where the compiler can see that a loop is short, this vanishes and the loop can be folded away.
    INLINE void counted_trip(int64_t counter, int64_t bound) {
        if (!(__builtin_constant_p(bound) && bound <= 16 && counter >= 0)) trip();
    }
    COLD void refuel();

    void lock(Window& window, uintptr_t address);
    void unlock(Window& window);
    void unlock_all();
    bool copy_privately(int slot);

    // Replaces *address by change(*address), atomically, and returns the old value.
    template <class T, class F>
    static INLINE T replace(T* address, F change) {
        T old, updated;
        memcpy(&old, address, sizeof old);  // a float tensor may be compared and swapped as integers
        updated = change(old);
        memcpy(address, &updated, sizeof old);
        return old;
    }
    template <class T, class F>
    __attribute__((noinline)) T replace_locked(int slot, bool keep, T* address, F change) {
        lock(windows[slot], uintptr_t(address));
        T old = replace(address, change);
        if (!keep) unlock(windows[slot]);
        return old;
    }
    INLINE bool is_shared(const void* address) const { return uintptr_t(address) - uintptr_t(shared_memory) < shared_bytes; }
    template <class T, class F>
    INLINE T atomic(T* address, F change) {
        if (alone || is_shared(address)) return replace(watched(UPDATE, address), change);
        return replace_locked(MAX_TENSORS, false, address, change);
    }

#define ATOMIC(name, expression)                                                   \
    template <class T, class U> INLINE T name(T* address, U operand) {             \
        return atomic(address, [b = T(operand)](T a) { return T(expression); });   \
    }
    ATOMIC(atomicSub, a - b) ATOMIC(atomicExch, b)
    ATOMIC(atomicMin, b < a ? b : a) ATOMIC(atomicMax, b > a ? b : a)
    ATOMIC(atomicAnd, a & b) ATOMIC(atomicOr, a | b) ATOMIC(atomicXor, a ^ b)
    template <class T, class U>
    INLINE T atomicAdd(T* address, U operand) {
        if (RACES) fault.additions += !is_shared(address);
        return atomic(address, [b = T(operand)](T a) { return T(a + b); });
    }
    template <class T, class U>
    INLINE T atomicCAS(T* address, U expected, U value) {
        return atomic(address, [=](T a) { return a == T(expected) ? T(value) : a; });
    }

    // An atomicAdd whose result is not used.
    template <class T, class I>
    INLINE void accumulate(const TensorView& tensor, I index, T value) {
        T* address = tensor.data_ptr_at<T>(index);
        if (RACES) fault.additions++;
        if (!alone) {
            const Window& window = windows[tensor.slot];
            if (window.shift) address = (T*)(uintptr_t(address) + window.shift);
            else if (UNLIKELY(uintptr_t(address) / STRETCH != window.stretch))
                return accumulate_outside(tensor.slot, address, value);
        }
        *address = *address + value;
    }
    template <class T>
    COLD void accumulate_outside(int slot, T* address, T value) {
        if constexpr (std::is_arithmetic_v<T>) {
            if (!windows[slot].copy_refused && copy_privately(slot)) {
                windows[slot].merge = merge<T>;
                *(T*)(uintptr_t(address) + windows[slot].shift) += value;
                return;
            }
        }
        replace_locked(slot, keeps_locks, address, [value](T a) { return a + value; });
    }
    template <class T>
    static void merge(Worker& worker, int slot) {
        Window& window = worker.windows[slot];
        const TensorView& tensor = worker.view(slot);
        T *shared = (T*)tensor.data, *copy = (T*)(uintptr_t(tensor.data) + window.shift);
        size_t count = tensor.extent() / sizeof(T);
        window = {};
        window.copy_refused = true;
        for (size_t i = 0; i < count; i++) {
            if (copy[i] == T(0)) continue;
            if (uintptr_t(shared + i) / STRETCH != window.stretch) worker.lock(window, uintptr_t(shared + i));
            shared[i] += copy[i];
        }
        worker.unlock(window);
        free(copy);
    }

    // A gradient that is about to be read or overwritten must hold this worker's additions.
    INLINE const TensorView& settled(const TensorView& gradient) {
        if (!alone && UNLIKELY(windows[gradient.slot].merge)) windows[gradient.slot].merge(*this, gradient.slot);
        return gradient;
    }

    // The atomicExch by which the backward pass takes an output's gradient.
    template <class T, class I>
    INLINE T exchange(const TensorView& gradient, I index, T value) {
        T* address = gradient.data_ptr_at<T>(index);
        if (!alone && UNLIKELY(uintptr_t(address) / STRETCH != windows[gradient.slot].stretch))
            return exchange_outside(gradient.slot, address, value);
        T old = *address;
        *address = value;
        return old;
    }
    template <class T>
    COLD T exchange_outside(int slot, T* address, T value) {
        settled(view(slot));
        return replace_locked(slot, keeps_locks, address, [value](T) { return value; });
    }
};

struct Python;
using Run = void (Worker::*)(int64_t begin, int64_t end);
int launch(Run run, const Request& request, const Python& python, Fault& fault);
