# Redis with Weir loaded. REDIS_IMAGE needs a glibc at least as new as RUST_IMAGE's, so no Alpine.
# `--target gateway` builds weir-gateway in its place, on GATEWAY_IMAGE, which has the same need.
ARG RUST_IMAGE=rust:1-bookworm
ARG REDIS_IMAGE=redis:8.8.0
ARG GATEWAY_IMAGE=debian:bookworm-slim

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

FROM ${REDIS_IMAGE} AS server
COPY --from=build /weir/target/release/libweir.so /usr/local/lib/weir/libweir.so
COPY scripts/entrypoint.sh /usr/local/bin/weir-entrypoint.sh
ENTRYPOINT ["weir-entrypoint.sh"]
CMD ["redis-server"]

FROM build AS build-gateway
RUN cargo build --profile gateway --locked -p weir-gateway

FROM ${GATEWAY_IMAGE} AS gateway
COPY --from=build-gateway /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build-gateway /weir/target/gateway/weir-gateway /usr/local/bin/
ENV WEIR_HTTP=0.0.0.0:8080 WEIR_GRPC=0.0.0.0:8081
EXPOSE 8080 8081
USER 65534:65534
ENTRYPOINT ["weir-gateway"]

# The last stage is the default. Without BuildKit, `--target server` saves building the gateway.
FROM server
