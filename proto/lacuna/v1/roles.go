package lacunav1

import (
	"fmt"
	"strings"
)

const rolePrefix = "ROLE_"

// Name returns the role as people and entries spell it, such as "writer".
func (x Role) Name() string { return strings.ToLower(strings.TrimPrefix(x.String(), rolePrefix)) }

// ParseRole is the inverse of [Role.Name], in either letter case.
func ParseRole(name string) (Role, error) {
	role := Role(Role_value[rolePrefix+strings.ToUpper(name)])
	if role == Role_ROLE_UNSPECIFIED {
		return role, fmt.Errorf("%q is not a role: the roles are writer, reader, auditor, compliance and admin", name)
	}
	return role, nil
}
