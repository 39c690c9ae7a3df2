#!/usr/bin/env bash
# Builds the image, runs the server tests with each server in a container of it, and tries the
# Compose file. Unless it is given tests to pick, it tries the gateway's image too.
# It removes every container, network, volume and image that it made.
set -euo pipefail
cd "$(dirname "$0")/.."
export WEIR_IMAGE=weir-test-$$ WEIR_SERVER=redis-server WEIR_MODULE=/usr/local/lib/weir/libweir.so
export COMPOSE_PROJECT_NAME=$WEIR_IMAGE PORT=
compose=(docker-compose)
command -v docker-compose >/dev/null || compose=(docker compose)

clean_up() {
    set +e
    "${compose[@]}" down --volumes --timeout 1
    docker ps --all --quiet --filter "label=$WEIR_IMAGE" | xargs -r docker rm --force --volumes
    docker network prune --force --filter "label=$WEIR_IMAGE"
    docker rmi "$WEIR_IMAGE"{,-gateway,-build-gateway,-build,-rust,-redis}
} >/dev/null 2>&1
trap clean_up EXIT

build=(docker build --force-rm --network host)
if ! timeout 30 docker manifest inspect "$(sed -n 's/^ARG REDIS_IMAGE=//p' Dockerfile)" >/dev/null 2>&1; then
    scripts/base-images.sh "$WEIR_IMAGE"-{rust,redis}
    build+=(--build-arg "RUST_IMAGE=$WEIR_IMAGE-rust" --build-arg "REDIS_IMAGE=$WEIR_IMAGE-redis")
    build+=(--build-arg "BASE_IMAGE=$WEIR_IMAGE-redis")
fi
"${build[@]}" --quiet --target build --tag "$WEIR_IMAGE-build" .
"${build[@]}" --quiet --tag "$WEIR_IMAGE" .

cargo test --locked -p weir-core -p weir-module -p weir-harness --features docker-tests --test server -- "$@"

# Repeats a command in a container until the given line is among its replies.
await() {
    for _ in {1..100}; do
        "${@:2}" 2>&1 | grep -qx "$1" && return
        sleep 0.3
    done
    echo "No '$1' from: ${*:2}" >&2
    return 1
}
alone=$(docker run --detach --rm --network none --label "$WEIR_IMAGE" "$WEIR_IMAGE")
await 16 docker exec "$alone" redis-cli CL.THROTTLE user:1 15 30 60
with_flags=$(docker run --detach --rm --network none --label "$WEIR_IMAGE" "$WEIR_IMAGE" --appendonly yes)
await 16 docker exec "$with_flags" redis-cli CL.THROTTLE user:1 15 30 60
# CONFIG REWRITE puts the module into the file, and the next start must not load it twice.
with_file=$(docker run --detach --network none --label "$WEIR_IMAGE" "$WEIR_IMAGE" \
    sh -c 'touch /data/redis.conf && exec weir-entrypoint.sh /data/redis.conf')
await OK docker exec "$with_file" redis-cli CONFIG REWRITE
docker restart "$with_file" >/dev/null
await 16 docker exec "$with_file" redis-cli CL.THROTTLE user:1 15 30 60
"${compose[@]}" up --detach --no-build
await ok "${compose[@]}" exec -T primary redis-cli CL.TAKE user:1 1/1h
await limited "${compose[@]}" exec -T replica redis-cli CL.PEEK user:1 1/1h
echo "The image and the Compose file work"
(($# == 0)) || exit 0

"${build[@]}" --quiet --file gateway/Dockerfile --target build --tag "$WEIR_IMAGE-build-gateway" .
"${build[@]}" --quiet --file gateway/Dockerfile --tag "$WEIR_IMAGE-gateway" .
# It shares the network of the first server, which has only loopback.
gateway=$(docker run --detach --network "container:$alone" --label "$WEIR_IMAGE" \
    "$WEIR_IMAGE-gateway" --url redis://127.0.0.1 --on-error raise)
await 'HTTP/1.0 200 OK.' docker exec "$gateway" bash -c \
    'exec 3<>/dev/tcp/127.0.0.1/8080 && printf "GET /auth HTTP/1.0\r\n\r\n" >&3 && cat <&3'
await default docker exec "$alone" redis-cli CL.STATS
docker stop "$gateway" >/dev/null
await 0 docker wait "$gateway"
echo "The gateway's image works"
