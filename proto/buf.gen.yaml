# Paths are relative to the top of the repository, where `make generate` runs buf.
version: v2
inputs:
  - directory: proto
plugins:
  - local: protoc-gen-go
    out: proto
    opt: paths=source_relative
  - local: protoc-gen-go-grpc
    out: proto
    opt: paths=source_relative
  # Apart from the API's package, so that clients do not depend on the gateway.
  - local: protoc-gen-grpc-gateway
    out: internal/server/gateway
    strategy: all
    opt:
      - paths=source_relative
      - standalone=true
      - grpc_api_configuration=proto/lacuna/v1/http.yaml
  - local: protoc-gen-openapiv2
    out: docs
    strategy: all
    exclude_types: [lacuna.cluster.v1] # what only members call
    opt:
      - grpc_api_configuration=proto/lacuna/v1/http.yaml
      - openapi_configuration=proto/lacuna/v1/openapi.yaml
      - allow_merge=true
      - merge_file_name=openapi
      - json_names_for_fields=false
