// Blocks whose threads share memory or wait for each other. One worker runs a whole block: each of
// its threads in turn, as far as the next barrier. barriers.py makes the functions that can pause.

// How every frame starts: the line at which its function waits, and the frame of the call on that line.
struct Pause {
    static constexpr int RETURNED = -1;
    int site;
    const Pause* inner;

    int barrier() const { return site == RETURNED ? 0 : inner ? inner->barrier() : site; }
};

struct BlockWorker : Worker {
    void reserve(void*& memory, size_t bytes) {
        if (!memory && !(memory = calloc(bytes, 1))) fail(NO_STACK);
    }

    // A GPU leaves whatever was there. These bits are NaN in every floating type, and huge in an int.
    template <class T>
    void share(int number, T& variable, size_t elements) {
        for (size_t i = 0; i < sizeof(T); i++) ((uint8_t*)&variable)[i] = i % 2 ? 0x7F : 0xFA;
        if ((uint8_t*)(&variable + 1) > (uint8_t*)shared_memory + shared_bytes)
            shared_bytes = (uint8_t*)(&variable + 1) - (uint8_t*)shared_memory;
        if (RACES) watch_shared(number, &variable, sizeof(T), sizeof(T) / elements);
    }

    template <class Kernel, class... A>
    INLINE void sweep_blocks(int64_t begin, int64_t end, Kernel kernel, const A... arguments) {
        const uint3 g = gridDim;
        const int64_t size = request->grain;
        for (int64_t block = begin / size; block < end / size; block++) {
            blockIdx = make_uint3(block % g.x, block / g.x % g.y, block / g.x / g.y);
            threadIdx = {};
            kernel(arguments...);
        }
    }

    template <class Frame, class Resume>
    INLINE void run_block(Resume resume) {
        const uint3 b = blockDim;
        const int64_t size = request->grain;
        reserve(frames, size * sizeof(Frame));
        Frame* const first = (Frame*)frames;
        for (int64_t t = 0; t < size; t++) first[t].site = 0;
        do {
            Frame* frame = first;
            for (threadIdx.z = 0; threadIdx.z < b.z; threadIdx.z++)
                for (threadIdx.y = 0; threadIdx.y < b.y; threadIdx.y++)
                    for (uint x = 0; x < b.x; x++, frame++) {
                        threadIdx.x = x;
                        if (!resume(*frame)) frame->site = Pause::RETURNED, frame->inner = nullptr;
                        meet(first, frame);
                    }
            barriers++;
            if (UNLIKELY(--fuel == 0)) refuel();
        } while (first->site != Pause::RETURNED);
    }

    // Two threads are at one barrier only if the same calls led them there.
    static INLINE void meet(const Pause* first, const Pause* other) {
        for (; first; first = first->inner, other = other->inner)
            if (UNLIKELY(first->site != other->site)) part(*first, *other);
    }
    [[noreturn]] COLD static void part(const Pause& first, const Pause& other) {
        fail(BARRIER, 0, 4, first.barrier(), first.site, other.barrier(), other.site);
    }
};
