uint3 threadId() { return cudaBlockIdx() * cudaBlockDim() + cudaThreadIdx(); }
