// A Rust program on the harness, with a function of the C ABI.
extern "C" {
    fn harness_main() -> i32;
    fn harness_register(name: *const u8, probe: extern "C" fn(i64) -> i64);
}

#[no_mangle]
#[inline(never)]
pub extern "C" fn price(x: i64) -> i64 {
    x * 3 + 1
}

extern "C" fn probe(x: i64) -> i64 {
    price(x) + 1
}

fn main() {
    unsafe {
        harness_register(b"price\0".as_ptr(), probe);
        harness_main();
    }
}
