// The race check. Two accesses to one place race if one of them writes, they are not both atomic,
// and they come from different blocks, or from two threads of a block with no barrier between them.
//
// One worker runs the whole launch, in order of block, then barrier, then thread. So for each place
// and kind of access, one earlier access stands for them all, and no race depends on luck to be found.

struct Access {
    int64_t thread;    // from 1, or 0 for none
    uint32_t barriers; // how many the worker had passed
    int site, call;
};
struct Cell { Access by_kind[3]; };

// A tensor or a groupshared variable, with a cell for each `step` bytes. Cells are made a page at a time.
struct Region {
    static constexpr size_t PAGE = 256;
    uintptr_t start, bytes, step;
    int64_t variable, element_bytes;  // the first is -1 for a tensor
    Cell** pages;

    size_t page_count() const { return bytes / step / PAGE + 1; }
    Cell& cell(uintptr_t address) {
        size_t number = (address - start) / step;
        if (UNLIKELY(!pages)) pages = (Cell**)zeros(page_count() * sizeof(Cell*));
        Cell*& page = pages[number / PAGE];
        if (UNLIKELY(!page)) page = (Cell*)zeros(PAGE * sizeof(Cell));
        return page[number % PAGE];
    }
    static void* zeros(size_t bytes) {
        void* memory = calloc(bytes, 1);
        if (!memory) fail(NO_RECORDS);
        return memory;
    }
};

// An address belongs to the first region that holds it, so tensors that overlap have the same cells.
static void add_tensors(Worker& worker) {
    const Request& request = *worker.request;
    worker.regions = (Region*)Region::zeros((request.tensors + request.shared_variables + 1) * sizeof(Region));
    for (int slot = 0; slot < request.tensors; slot++) {
        const TensorView& tensor = worker.view(slot);
        Region& region = worker.regions[slot];
        region = {uintptr_t(tensor.data), tensor.dimensionCount ? tensor.extent() : 0, 8, -1, 1};
        for (int other = 0; other < request.tensors; other++) {
            const TensorView& view = worker.view(other);
            bool overlaps = uintptr_t(view.data) < region.start + region.bytes && tensor.data < view.data + view.extent();
            if (overlaps && view.element_bytes && view.element_bytes < region.step) region.step = view.element_bytes;
        }
    }
}

void watch_shared(int variable, const void* start, size_t bytes, size_t element_bytes) {
    Worker& worker = *current;
    if (!worker.regions) add_tensors(worker);
    Region& region = worker.regions[worker.request->tensors + variable];
    region = {uintptr_t(start), bytes, 1, variable, int64_t(element_bytes), region.pages};
}

void watch(Cause kind, const void* place, size_t bytes) {
    Worker& worker = *current;
    if (!worker.regions) add_tensors(worker);
    const Access now = {worker.thread_number() + 1, worker.barriers, worker.site, worker.call};
    const int64_t block_start = now.thread - worker.thread_in_block();
    Region *const first = worker.regions, *const last = first + worker.request->tensors + worker.request->shared_variables;
    for (uintptr_t address = uintptr_t(place), end = address + bytes; address < end;) {
        Region* region = first;
        while (region < last && address - region->start >= region->bytes) region++;
        if (region == last) return;  // a local variable, through a pointer that can also lead to shared memory
        Cell& cell = region->cell(address);
        for (int earlier = UPDATE; earlier >= READ; earlier--) {
            Access& access = cell.by_kind[earlier - READ];
            // Each block has shared memory of its own.
            bool unordered = access.thread < block_start ? access.thread && region->variable < 0
                                                         : access.barriers == now.barriers;
            if (unordered && access.thread != now.thread && (kind != earlier || kind == WRITE)) {
                int64_t element = region->variable < 0 ? address : (address - region->start) / region->element_bytes;
                int64_t calls = int64_t(access.call) << 32 | now.call;
                fail(RACE, region->variable, kind, element, access.thread - 1, access.site, earlier, calls);
            }
            if (earlier == kind && !unordered) access = now;
        }
        address += region->step;
    }
}

static void forget_accesses(Worker& worker) {
    for (int64_t i = 0; worker.regions && i < worker.request->tensors + worker.request->shared_variables; i++) {
        Region& region = worker.regions[i];
        for (size_t page = 0; region.pages && page < region.page_count(); page++) free(region.pages[page]);
        free(region.pages);
    }
    free(worker.regions);
}
