fn main() {
    println!("hardrail {}", env!("CARGO_PKG_VERSION"));
}
