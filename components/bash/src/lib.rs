//! The bash guest: bashkit's interpreter over WASI, with the usual file and text tools.

mod git;
mod modes;
mod sys;
mod system;
mod tools;

mod bindings {
    wit_bindgen::generate!({
        path: ["wit", "src/hiding.wit"],
        world: "wasmhost:hiding/shell",
        with: { "wasi:io/poll@0.2.0": wasip2::io::poll },
        generate_all,
    });

    pub use wasmhost::{
        files::modes,
        guest0_1_0::{grants, tools},
        guest0_2_0::processes,
        hiding::paths as hiding,
        script::host,
        steps::steps,
    };

    struct Guest;

    impl exports::wasi::cli::run::Guest for Guest {
        fn run() -> Result<(), ()> {
            host::exit(crate::modes::run());
            Ok(())
        }
    }

    export!(Guest);
}
