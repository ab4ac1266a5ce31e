# Coders without reflection, for the messages that carry facts. proto/lacuna/v1/codec.go uses them.
version: v2
plugins:
  - local: protoc-gen-go-vtproto
    out: proto
    opt:
      - paths=source_relative
      - features=size+marshal+unmarshal_unsafe
inputs:
  - directory: proto
    paths: [proto/lacuna/v1/ledger.proto, proto/lacuna/v1/consumer.proto]
    types:
      - lacuna.v1.AppendRequest
      - lacuna.v1.AppendResponse
      - lacuna.v1.GetResponse
      - lacuna.v1.ReadResponse
      - lacuna.v1.SubscribeResponse
      - lacuna.v1.ReadConsumerResponse
      - lacuna.v1.PipeRequest
      - lacuna.v1.PipeResponse
  - directory: proto
    types: [lacuna.entry.v1.Principal]
