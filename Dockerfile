ARG BUILD_IMAGE=docker.io/library/rust:1.95-slim-bookworm
# glibc, CA certificates and time zones; no shell and no package manager.
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="feedmill" \
      org.opencontainers.image.description="Keeps relational tables and a search index equal to a vendor's feed" \
      org.opencontainers.image.licenses="MIT"
COPY --from=build /out/bin/feedmill /usr/local/bin/feedmill
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/feedmill"]
CMD ["--help"]
