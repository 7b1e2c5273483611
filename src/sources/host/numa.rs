//! libnuma, which also defines the memory-policy calls.

use crate::sources::wrap;

wrap::library! {
    api: Numa, copies: 4;
    pub static HOOKS(stack_words: 0) = {
        mbind(start: ptr, len: u64, mode: i32, nodemask: ptr, maxnode: u64, flags: u32) -> i64;
        set_mempolicy(mode: i32, nodemask: ptr, maxnode: u64) -> i64;
        get_mempolicy(mode: ptr, nodemask: ptr, maxnode: u64, addr: ptr, flags: u32) -> i64;
        migrate_pages(pid: i32, maxnode: u64, frommask: ptr, tomask: ptr) -> i64;
        move_pages(pid: i32, count: u64, pages: ptr, nodes: ptr, status: ptr, flags: i32) -> i64;
        numa_migrate_pages(pid: i32, from: ptr, to: ptr) -> i32;
        numa_move_pages(pid: i32, count: u64, pages: ptr, nodes: ptr, status: ptr, flags: i32) -> i32;

        numa_alloc(size: u64) -> ptr;
        numa_alloc_local(size: u64) -> ptr;
        numa_alloc_interleaved(size: u64) -> ptr;
        numa_alloc_interleaved_subset(size: u64, nodemask: ptr) -> ptr;
        numa_alloc_onnode(size: u64, node: i32) -> ptr;
        numa_realloc(old_addr: ptr, old_size: u64, new_size: u64) -> ptr;
        numa_free(start: ptr, size: u64);

        numa_tonode_memory(start: ptr, size: u64, node: i32);
        numa_tonodemask_memory(start: ptr, size: u64, nodemask: ptr);
        numa_interleave_memory(start: ptr, size: u64, nodemask: ptr);
        numa_setlocal_memory(start: ptr, size: u64);
        numa_bind(nodemask: ptr);
        numa_set_membind(nodemask: ptr);
        numa_set_interleave_mask(nodemask: ptr);
        numa_set_preferred(node: i32);
        numa_set_localalloc();
        numa_run_on_node(node: i32) -> i32;
        numa_run_on_node_mask(nodemask: ptr) -> i32;
        numa_run_on_node_mask_all(nodemask: ptr) -> i32;
    }
}
