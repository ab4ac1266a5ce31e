package lacunav1

// A member of a cluster answers the gRPC health check with these trailers, by which a client with several addresses chooses one.
const (
	// LeadsKey is set by the leader alone, to its term. Of two members that set it, the one with the higher term leads.
	LeadsKey = "lacuna-leads"
	// TokenKey is set if the check came with a token that not every member may take. It is one of the values below.
	TokenKey = "lacuna-token"

	// TokenFirstAdmin is this member's first admin token.
	TokenFirstAdmin = "first-admin"
	// TokenUnknown is another member's first admin token, a wrong one, or one that this member has not been given yet.
	TokenUnknown = "unknown"
)
