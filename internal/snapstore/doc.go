// Package snapstore is the files of a snapshot store and their format.
// Package snapshot writes them, and package restore reads them.
//
// A store has two halves, each under a location of its own or both under one:
//
//	data/snapshots/ERA-SIZE    signed: a checkpoint, and whose it is
//	data/ERA/FROM-TO           a segment: entries, each with the sealed blobs that it is first to cite
//	data/ERA/large/NUMBER      the sealed bytes of a large blob
//	data/access/TIME-ERA       a segment of the access log; package accesslog has its format
//
//	keys/manifests/ERA         signed: how far the rest of this half has come
//	keys/records/ERA/PAGE      the erasures, holds, rules and other listed records that the manifest has no room for
//	keys/secrets/SHARD         the secrets of 4,096 blob numbers; SHARD.age on S3
//	keys/probe                 in a cluster's folder: a random token, which every member must see
//
// ERA is a hash of a signing key: a restored ledger writes beside the one it came
// from, and never over it. Only the secrets are shared by all eras, since blob
// numbers are never used twice. So one scrub reaches every snapshot.
//
// Nothing in the data half is changed unless it is spoiled, and it opens nothing by itself.
package snapstore
