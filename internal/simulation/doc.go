// Package simulation holds only tests. They run a ledger with its eraser and
// snapshots on a disk that fails and loses power, and after each recovery hold
// it against a simple model and the invariants. docs/testing.md describes them.
package simulation
