// A tensor as generated code sees it. cpu.py packs this layout.

struct TensorView {
    uint8_t* data;
    FixedArray<uint, 5> strides, sizes;  // strides in bytes; both are 0 past the last dimension
    uint dimensionCount;
    uint16_t slot;           // its place among the launch's tensors
    uint8_t fewest_indices;  // trailing dimensions of size 1 need no index
    uint8_t element_bytes;

    template <class T>
    INLINE T* locate(Cause access, int count, uint i, uint j = 0, uint k = 0, uint l = 0, uint m = 0) const {
        if (CHECKED) {
            // A vector element takes up the dimensions that follow the last index.
            bool whole = Rank<T>::value ? strides.items[count - 1] >= sizeof(T) : count >= fewest_indices;
            const uint* n = sizes.items;
            if (UNLIKELY(!whole || i >= n[0] || (count > 1 && j >= n[1]) || (count > 2 && k >= n[2]) ||
                         (count > 3 && l >= n[3]) || (count > 4 && m >= n[4])))
                fail(access, slot, count, int(i), int(j), int(k), int(l), int(m));
        }
        const uint* s = strides.items;
        return watched(access, (T*)(data + size_t(i) * s[0] + size_t(j) * s[1] + size_t(k) * s[2] +
                                    size_t(l) * s[3] + size_t(m) * s[4]));
    }
    template <class T, class... I>
    INLINE T* at(Cause access, uint i, I... rest) const { return locate<T>(access, 1 + sizeof...(I), i, rest...); }
    template <class T, class I, int N>
    INLINE T* at(Cause access, Vector<I, N> i) const {
        if constexpr (N == 1) return at<T>(access, i.x);
        else if constexpr (N == 2) return at<T>(access, i.x, i.y);
        else if constexpr (N == 3) return at<T>(access, i.x, i.y, i.z);
        else return at<T>(access, i.x, i.y, i.z, i.w);
    }

    template <class T> INLINE T* data_ptr() const { return (T*)data; }
    template <class T, class I> INLINE T* data_ptr_at(I i) const { return at<T>(UPDATE, i); }
    template <class T, class... I> INLINE T& load(I... i) const { return *at<T>(READ, i...); }
    template <class T, class I> INLINE void store(I i, T value) const { *at<T>(WRITE, i) = value; }
    template <class T> INLINE void store(uint i, uint j, T value) const { *at<T>(WRITE, i, j) = value; }
    template <class T> INLINE void store(uint i, uint j, uint k, T value) const { *at<T>(WRITE, i, j, k) = value; }
    template <class T> INLINE void store(uint i, uint j, uint k, uint l, T value) const {
        *at<T>(WRITE, i, j, k, l) = value;
    }
    template <class T> INLINE void store(uint i, uint j, uint k, uint l, uint m, T value) const {
        *at<T>(WRITE, i, j, k, l, m) = value;
    }

    // Bytes from the first element to the end of the last.
    size_t extent() const {
        size_t bytes = element_bytes;
        for (uint d = 0; d < dimensionCount; d++) {
            if (sizes[d] == 0) return 0;
            bytes += size_t(sizes[d] - 1) * strides[d];
        }
        return bytes;
    }
};
static_assert(sizeof(TensorView) == 56);
