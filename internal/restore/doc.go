// Package restore reads a snapshot store with no daemon, and never writes to it.
// It verifies a store (verify.go), or makes a new ledger from it (restore.go):
//
//	survivor.go reads the folder of a cluster's member in the place of a snapshot
//	read.go     gives a snapshot's entries to the chain's verifier
//	check.go    opens each blob on the way, and wholes.go joins the pieces; presence.go only looks that they are there
//	lists.go    says which blobs were erased later
//	repeat.go   appends the later erasures, holds, rules and revocations to the new ledger;
//	            each repeat_ file has one kind, and obstacles.go what stands in an erasure's way
package restore
