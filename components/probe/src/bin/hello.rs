//! The smallest useful guest.

fn main() {
    println!("hello");
}
