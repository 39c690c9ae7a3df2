//! `weir_client._native`: the Rust client, as the Python package uses it.
//!
//! The package checks the arguments and has the signatures that users see. Here, a method that needs
//! the server returns a [`Call`](call::Call), which the package then waits for in its own style.

// Each of these imports only from those below it.
mod client;

mod hold;
mod http;
mod prefetch;

mod settings;
mod store;

mod mailbox;

mod call;
mod decision;
mod errors;
mod reply;
mod request;

mod clock;
mod interpreter;
mod process;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        call::Call,
        client::Client,
        clock::TestClock,
        decision::Decision,
        hold::Hold,
        http::{Addresses, Admitter, Ticket, hashed, key_for, nested_prefix},
        interpreter::stop_calling_python,
        mailbox::Mailbox,
        prefetch::Prefetch,
    };

    #[pymodule_init]
    fn start(_module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::process::watch_for_forks();
        crate::interpreter::send_logs_to_python();
        Ok(())
    }
}
