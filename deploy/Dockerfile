# From the repository's root: docker build -f deploy/Dockerfile -t processor .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path . --bin processor --root /built \
    && mkdir /built/work

# The C runtime and the certificate authorities, with no shell. Exec and hooks need their programs added.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /built/bin/processor /usr/local/bin/processor
COPY --from=build --chown=65532:65532 /built/work /work
USER 65532:65532
# The state folder and the files that wait for their upload are here, and must outlive the container.
VOLUME /work
WORKDIR /work
ENTRYPOINT ["/usr/local/bin/processor"]
