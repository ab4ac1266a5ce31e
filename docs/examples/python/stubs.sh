#!/bin/sh
# Writes the stubs into the current folder, from the proto folder of a clone of Lacuna.
set -eu
proto=${1:?give the proto folder of a clone of Lacuna}
protoc -I "$proto" --python_out . --grpc_out . --plugin protoc-gen-grpc="$(command -v grpc_python_plugin)" \
	"$proto"/lacuna/v1/*.proto "$proto"/lacuna/entry/v1/*.proto
