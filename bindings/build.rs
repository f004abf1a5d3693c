//! The module is a worker and the command as well, so it is linked as the command is.

#[path = "../host/link/order.rs"]
mod order;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    order::order_functions("cdylib")
}
