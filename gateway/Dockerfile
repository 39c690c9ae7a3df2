# weir-gateway. Build it from the top folder: docker build --file gateway/Dockerfile .
# BASE_IMAGE needs a glibc at least as new as RUST_IMAGE's, so no Alpine.
ARG RUST_IMAGE=rust:1-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${RUST_IMAGE} AS build
WORKDIR /weir
COPY scripts/setup.sh scripts/
RUN scripts/setup.sh build
COPY . .
RUN cargo build --profile gateway --locked -p weir-gateway

FROM ${BASE_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /weir/target/gateway/weir-gateway /usr/local/bin/
ENV WEIR_HTTP=0.0.0.0:8080 WEIR_GRPC=0.0.0.0:8081
EXPOSE 8080 8081
USER 65534:65534
ENTRYPOINT ["weir-gateway"]
