//! `wavesmith._native`, which the package in `python/` gives its public form.
//!
//! Launches take Python's objects as they are, for speed. The other tools take the words of their
//! command line, and answer in JSON.

mod arguments;
mod arrays;
mod errors;
mod kernel;
mod session;
mod tools;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::arguments::Lds;
    #[pymodule_export]
    use crate::arrays::address_of;
    #[pymodule_export]
    use crate::kernel::{Image, Kernel, find_kernel, open};
    #[pymodule_export]
    use crate::session::Session;
    #[pymodule_export]
    use crate::tools::{
        Gemm, assemble, check, disassemble, gpu, gpus, info, optimise, rewrite, write_file,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
