//! Where Node enters the library: once for each thread that loads it.

#![allow(unsafe_code)]

use napi::{Env, JsObject, NapiValue, bindgen_prelude::register_module_exports, sys};

#[napi::module_init]
fn register() {
    register_module_exports(enter);
}

unsafe fn enter(env: sys::napi_env, exports: sys::napi_value) -> napi::Result<()> {
    // SAFETY: napi calls this as the module loads, with Node's own environment and exports object.
    let (env, exports) = unsafe { (Env::from_raw(env), JsObject::from_raw(env, exports)?) };
    crate::export(env, exports)
}
