package admission

import (
	"strconv"

	"google.golang.org/grpc/metadata"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// TellStanding adds to a health check what a client needs to choose among members. It waits for no other member.
func (c *Call) TellStanding() {
	if c.gate.Cluster == nil {
		return
	}
	if term := c.gate.Cluster.TermAsLeader(); term > 0 {
		c.SetTrailer(metadata.Pairs(lacunav1.LeadsKey, strconv.FormatUint(term, 10)))
	}
	token, err := bearerToken(metadata.ValueFromIncomingContext(c.ctx, AuthorizationKey))
	if err != nil || !auth.IsToken(token) {
		return
	}
	id, err := c.gate.Tokens.Identify(token)
	if err != nil {
		c.SetTrailer(metadata.Pairs(lacunav1.TokenKey, lacunav1.TokenUnknown))
	} else if id.SpansTenants {
		c.SetTrailer(metadata.Pairs(lacunav1.TokenKey, lacunav1.TokenFirstAdmin))
	}
}
