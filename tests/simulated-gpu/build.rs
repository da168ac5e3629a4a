fn main() {
    // Once the library is open, asking for it by this name finds it, ahead of a real driver.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so");
}
