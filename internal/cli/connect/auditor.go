package connect

import (
	"context"
	"slices"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// SeesOutlines reports whether the caller is an auditor, with none of the roles that would be given more.
// It asks first, since a call that was tried and denied would stand in the access log as a refusal.
func (c *Connection) SeesOutlines(ctx context.Context, givenMore ...lacunav1.Role) (bool, error) {
	if c.tokenFile == "" && c.cert == "" {
		return false, nil // the data folder's token is an admin's
	}
	status, err := c.Status(ctx)
	roles := status.GetCaller().GetRoles()
	isGivenMore := func(role lacunav1.Role) bool {
		return role == lacunav1.Role_ROLE_ADMIN || slices.Contains(givenMore, role)
	}
	return slices.Contains(roles, lacunav1.Role_ROLE_AUDITOR) && !slices.ContainsFunc(roles, isGivenMore), err
}
