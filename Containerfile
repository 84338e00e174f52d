# The same image as `make image`, for podman, buildah or the BuildConfig in deploy/build.yaml.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN scripts/build-static.sh /route-acme

FROM scratch
LABEL org.opencontainers.image.title=route-acme
LABEL org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /route-acme /usr/local/bin/route-acme
# Any user id works. A number lets the kubelet see that it is not root.
USER 65532:65532
EXPOSE 8080 9090
ENTRYPOINT ["/usr/local/bin/route-acme"]
