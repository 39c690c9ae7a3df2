//! This build beside the released ones, which `make test-upgrade` builds first.

mod calls;
mod data;
mod releases;
mod replies;
