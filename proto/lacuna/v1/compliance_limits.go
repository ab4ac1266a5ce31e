package lacunav1

// The limits of ComplianceService.
const (
	// MaxErasedFacts is the most facts that one erasure takes.
	MaxErasedFacts = 1_000_000
	// MaxListed is the most items in a list of a plan, and in a page of erasures, holds or rules.
	MaxListed = 1000
	// MaxSearchSize is the most bytes in a text to find.
	MaxSearchSize = 1024
)
