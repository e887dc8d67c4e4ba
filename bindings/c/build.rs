//! Gives the shared library the name that it is installed under.

fn main() {
    let is = |key: &str, value: &str| std::env::var(key).is_ok_and(|values| values.split(',').any(|own| own == value));
    if is("CARGO_CFG_TARGET_VENDOR", "apple") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libfoldsmith.0.dylib");
    } else if is("CARGO_CFG_TARGET_FAMILY", "unix") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libfoldsmith.so.0");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
