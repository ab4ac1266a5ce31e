# In an unpacked archive for Linux, as `make dist` writes them: docker build -f deploy/Dockerfile -t lacuna .
# The base brings the authorities' certificates, for object storage, Vault and identity providers.
ARG BASE=gcr.io/distroless/static-debian12

FROM scratch AS folders
WORKDIR /empty/data
WORKDIR /empty/keys
WORKDIR /empty/root-keys

FROM $BASE
# A new volume takes the owner of the folder that it is mounted on.
COPY --from=folders --chown=65532:65532 /empty/ /
COPY lacuna /usr/local/bin/lacuna
COPY deploy/image.yaml /etc/lacuna/lacuna.yaml
USER 65532:65532
ENV LACUNA_DATA=/data LACUNA_CONFIG=/etc/lacuna/lacuna.yaml PATH=/usr/local/bin
VOLUME ["/data", "/keys", "/root-keys"]
EXPOSE 7411 7412 7413
ENTRYPOINT ["lacuna"]
CMD ["serve"]
