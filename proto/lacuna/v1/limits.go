// Package lacunav1 is Lacuna's gRPC API: the generated code, and the limits and
// checks that the daemon and its clients share.
package lacunav1

import "time"

// The limits of a call. Those of a single entry are in package chain.
const (
	// MaxInline is the most content inside one fact: payload, view and projection together.
	MaxInline = 1 << 20
	// MaxPersonalFields is the most personal fields of one fact, and MaxPointerSize the most bytes in the pointer of one.
	MaxPersonalFields = 1024
	MaxPointerSize    = 256
	// MaxBlobSize is the most content in one upload.
	MaxBlobSize = 16 << 30
	// MaxBatchFacts is the most facts in one Append.
	MaxBatchFacts = 10_000
	// MaxBatchSize is the most bytes of facts, as encoded, in one Append.
	MaxBatchSize = 16 << 20
	// MaxProofs is the most facts in an Append that asks for proofs.
	MaxProofs = 32
	// MaxReasonSize is the most bytes in the reason of an erasure or a hold.
	MaxReasonSize = 16 << 10
	// MaxTypes is the most types in one filter.
	MaxTypes = 64

	// MaxWaitAfter is how long a batch waits for the fact that it must follow.
	MaxWaitAfter = 5 * time.Second
	// DefaultUploadTTL is how long an upload waits to be cited, unless it says otherwise.
	DefaultUploadTTL = 7 * 24 * time.Hour
)

// The limits of ComplianceService.
const (
	// MaxNames is the most subjects, or streams, in one erasure, hold or export.
	MaxNames = 256
	// MaxErasedFacts is the most facts that one erasure takes.
	MaxErasedFacts = 1_000_000
	// MaxListed is the most items in a list of a plan, and in a page of erasures, holds or rules.
	MaxListed = 1000
	// MaxSearchSize is the most bytes in a text to find.
	MaxSearchSize = 1024
)

// The limits of ConsumerService.
const (
	// MaxConsumers is the most consumers of one tenant.
	MaxConsumers = 256
	// ReaderPatience is how long a reader may leave what it was sent without any acknowledgement, before one that waits takes over.
	ReaderPatience = 15 * time.Second
)

// ClaimPrefix starts a reference to an upload.
const ClaimPrefix = "claim:"
