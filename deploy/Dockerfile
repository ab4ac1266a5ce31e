# From the repository's root: docker build -f deploy/Dockerfile -t lacuna .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
ARG VERSION=devel
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH make build VERSION=$VERSION && mkdir -p /empty/data /empty/keys /empty/root-keys /empty/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/lacuna /usr/local/bin/lacuna
COPY --from=build --chown=65532:65532 /empty/ /
USER 65532:65532
ENV LACUNA_DATA=/data PATH=/usr/local/bin
VOLUME ["/data", "/keys", "/root-keys"]
EXPOSE 7411 7412
ENTRYPOINT ["lacuna"]
CMD ["serve", "--config", "/etc/lacuna/lacuna.yaml"]
