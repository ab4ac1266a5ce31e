// Package chain defines a Lacuna ledger: the canonical encoding of entries,
// their hashes and claims, the rules they obey, the Merkle tree over them,
// checkpoints, proofs and the verifier. It does no I/O.
//
// docs/format.md is the specification.
package chain
