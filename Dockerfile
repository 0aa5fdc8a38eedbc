# An image with the server, its config and the C library, and nothing else. See docs/containers.md.
ARG BUILDER=rust:1.95-bookworm

FROM ${BUILDER} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package slotcache \
    && deploy/container/make-root target/release/slotcache /image

FROM scratch
COPY --from=build /image/root /
COPY --from=build --chown=65532:0 /image/state /
ENV PATH=/usr/bin SLOTCACHE_CONFIG=/etc/slotcache/slotcache.conf
USER 65532:65532
WORKDIR /data
EXPOSE 6379
HEALTHCHECK --interval=10s --timeout=6s --start-period=5m CMD ["slotcache", "ping"]
ENTRYPOINT ["slotcache"]
