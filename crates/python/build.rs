//! On macOS the linker must be told that Python's symbols come from the process that loads this.

fn main() {
    pyo3_build_config::add_extension_module_link_args();
}
