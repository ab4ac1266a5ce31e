package chain

// The limits of the entry format.
const (
	// MaxEntrySize is the most bytes in an encoded entry.
	MaxEntrySize = 65535
	// MaxTextSize is the most bytes in an id, stream, type, name, label or any other short text.
	MaxTextSize = 256
	// MaxLocationSize is the most bytes in the path or URL of a snapshot store.
	MaxLocationSize = 1024
	// MaxLabels is the most labels on a fact.
	MaxLabels = 32
	// MaxSubjects is the most subjects of a fact.
	MaxSubjects = 64
	// MaxLinks is the most facts that one fact derives from.
	MaxLinks = 256
	// MaxHeldFacts is the most facts that one hold lists.
	MaxHeldFacts = 10_000
	// MaxPeriodSeconds is the longest period of a retention rule: 250 years.
	MaxPeriodSeconds = 250 * 365 * 24 * 60 * 60
)
