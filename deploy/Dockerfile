# From the repository's root: docker build -f deploy/Dockerfile -t nodelab:0.1.0 .
# For production, add --build-arg FEATURES=aws, or the clouds that you need, to leave the lab out.
FROM rust:1.95-bookworm AS build
ARG FEATURES=default
WORKDIR /source
COPY . .
RUN cargo install --locked --path cli --no-default-features --features "$FEATURES" --root /installed

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /installed/bin/nodelab /usr/local/bin/
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["nodelab"]
