//! The instructions that compiled code may use.

use wasmtime::Config;

/// Leaves out the instructions beyond x86-64-v3, which do nothing for ordinary code. gVisor hides
/// some of them, and without them the code of one machine runs on most others.
#[allow(unsafe_code)]
pub(super) fn keep_portable(config: &mut Config) {
    let newer = [
        "has_avx_vnni",
        "has_avx512bitalg",
        "has_avx512dq",
        "has_avx512f",
        "has_avx512vbmi",
        "has_avx512vl",
        "has_avx512vnni",
    ];
    for flag in newer.into_iter().filter(|_| cfg!(target_arch = "x86_64")) {
        // SAFETY: it only takes instructions away.
        unsafe { config.cranelift_flag_set(flag, "false") };
    }
}
