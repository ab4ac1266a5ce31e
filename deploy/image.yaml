# The image's own configuration. It serves the container's loopback, and keeps the whole ledger
# in /data, so that one volume is enough. Mount yours over it: docs/deployment.md has one.
log:
  format: json
