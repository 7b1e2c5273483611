//! RCCL's calls.

use rocsys_settings::Source;

use super::{is_on, wrap};

wrap::library! {
    api: Rccl, copies: 2, stack_words: 0;
    static HOOKS = {
        ncclGroupStart() -> i32;
        ncclGroupEnd() -> i32 => |call| call.record(&[]);
        ncclCommDestroy(comm: ptr) -> i32;
    }
}

pub fn install() {
    if is_on(Source::Rccl) {
        rocsys_rebind::install(HOOKS);
    }
}
