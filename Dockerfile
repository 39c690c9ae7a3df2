# Redis with Weir loaded. REDIS_IMAGE needs a glibc at least as new as RUST_IMAGE's, so no Alpine.
ARG RUST_IMAGE=rust:1-bookworm
ARG REDIS_IMAGE=redis:8.8.0

FROM ${RUST_IMAGE} AS build
WORKDIR /weir
COPY scripts/setup.sh scripts/
RUN scripts/setup.sh build
COPY Cargo.toml Cargo.lock ./
COPY core core
COPY src src
# Cargo reads every member of the workspace, though it builds only the module.
COPY clients clients
COPY gateway gateway
COPY tests/harness tests/harness
RUN cargo build --release --locked

FROM ${REDIS_IMAGE}
COPY --from=build /weir/target/release/libweir.so /usr/local/lib/weir/libweir.so
COPY scripts/entrypoint.sh /usr/local/bin/weir-entrypoint.sh
ENTRYPOINT ["weir-entrypoint.sh"]
CMD ["redis-server"]
