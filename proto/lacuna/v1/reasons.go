package lacunav1

// ErrorDomain is the domain of every google.rpc.ErrorInfo that the daemon sends.
const ErrorDomain = "lacuna"

// ReasonKey is the trailing metadata that repeats the reason of a failed call, for clients that cannot decode an ErrorInfo.
const ReasonKey = "lacuna-reason"

// The reasons in an ErrorInfo, each with its code and the keys of its metadata.
// The refusal of one fact in a batch also has the key "fact", its index.
const (
	// ReasonInvalid is INVALID_ARGUMENT. A BadRequest detail names the field.
	ReasonInvalid = "INVALID_FIELD"
	// ReasonStaleRevision is ABORTED, with "stream", "expected" and "actual".
	ReasonStaleRevision = "STALE_REVISION"
	// ReasonStalePlan is ABORTED: later entries have overtaken a decision.
	ReasonStalePlan = "STALE_PLAN"
	// ReasonRestored is FAILED_PRECONDITION, with "origin" and "resume": a restore lost a seq of the request,
	// or may have. Drop what was learnt of the entries from "resume" on, and go on from there under "origin".
	ReasonRestored = "RESTORED"
	// ReasonReplaced is ABORTED: the reader no longer has its consumer. Read again, which waits for its turn.
	ReasonReplaced = "READER_REPLACED"
	// ReasonIDConflict is ALREADY_EXISTS: the id belongs to a different fact.
	ReasonIDConflict = "ID_CONFLICT"
	// ReasonExists is ALREADY_EXISTS, for a token, a tenant or a consumer.
	ReasonExists = "NAME_TAKEN"
	// ReasonNotFound is NOT_FOUND.
	ReasonNotFound = "NOT_FOUND"
	// ReasonNoRoute is NOT_FOUND: the HTTP API has no such path.
	ReasonNoRoute = "NO_ROUTE"
	// ReasonErased is NOT_FOUND, with "erasure".
	ReasonErased = "ERASED"
	// ReasonRule is FAILED_PRECONDITION, with "rule": a hold, for one, forbids the entry.
	ReasonRule = "BROKEN_RULE"
	// ReasonDiskFull is RESOURCE_EXHAUSTED. Nothing was stored.
	ReasonDiskFull = "DISK_FULL"
	// ReasonOverloaded is RESOURCE_EXHAUSTED. A RetryInfo detail says when to try again.
	// A single call did nothing; a pipe that ends so may have done calls that it had not answered.
	ReasonOverloaded = "OVERLOADED"
	// ReasonDamaged is DATA_LOSS: stored bytes are not what was written.
	ReasonDamaged = "DAMAGED"
	// ReasonUnwritable is UNAVAILABLE: the disk is failing, and the write may yet land.
	ReasonUnwritable = "UNWRITABLE"
	// ReasonStore is FAILED_PRECONDITION: no snapshot store is configured, or it is refused or out of reach.
	ReasonStore = "SNAPSHOT_STORE"
	// ReasonKeys is FAILED_PRECONDITION: the root key is out of reach, or may not be changed, or the keys folder is failing.
	ReasonKeys = "KEYS"
	// ReasonTier is UNAVAILABLE: the content is in object storage, which is out of reach.
	ReasonTier = "TIER_UNREACHABLE"
	// ReasonStopping is UNAVAILABLE: the daemon is shutting down.
	ReasonStopping = "STOPPING"
	// ReasonNoLeader is UNAVAILABLE: the cluster has no leader, or lost it during the call. A write may yet land.
	ReasonNoLeader = "NO_LEADER"
	// ReasonNotACluster is FAILED_PRECONDITION: the daemon is a single one.
	ReasonNotACluster = "NOT_A_CLUSTER"
	// ReasonMembers is FAILED_PRECONDITION: the members cannot be changed in that way now.
	ReasonMembers = "MEMBERS"
	// ReasonTenantClosed is FAILED_PRECONDITION: the tenant did not open, and needs its operator.
	// It is UNAUTHENTICATED for an unknown token, which may be of such a tenant.
	ReasonTenantClosed = "TENANT_CLOSED"
	// ReasonNotInDoubt is FAILED_PRECONDITION: the data folder is known to be other than an adoption says.
	ReasonNotInDoubt = "NOT_IN_DOUBT"
	// ReasonUnauthenticated is UNAUTHENTICATED: the credential is missing, unknown, expired or revoked.
	ReasonUnauthenticated = "UNAUTHENTICATED"
	// ReasonIssuerDown is UNAVAILABLE: the OIDC issuer of the token cannot be asked for its keys.
	ReasonIssuerDown = "ISSUER_DOWN"
	// ReasonRole is PERMISSION_DENIED: the credential lacks the role.
	ReasonRole = "ROLE_MISSING"
	// ReasonNotOwner is PERMISSION_DENIED: the consumer is another principal's.
	ReasonNotOwner = "NOT_OWNER"
	// ReasonTenant is PERMISSION_DENIED: the tenant is another's, or does not exist.
	ReasonTenant = "WRONG_TENANT"
	// ReasonCrossSite is PERMISSION_DENIED: a page of another site made a browser send the request.
	ReasonCrossSite = "CROSS_SITE"
	// ReasonInternal is INTERNAL. The daemon's log has the cause.
	ReasonInternal = "INTERNAL"
)
