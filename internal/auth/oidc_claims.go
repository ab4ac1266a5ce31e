package auth

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// claims are those of a verified token. They are decoded strictly: to replace
// half a surrogate pair, as encoding/json does, would make one principal of two.
type claims map[string]jsontext.Value

// find takes a claim's whole name, or else a dotted path. A step may hold dots
// itself, as in kubernetes.io.namespace, so each dot is tried as the first step's end.
func (c claims) find(path string) jsontext.Value {
	if value, ok := c[path]; ok {
		return value
	}
	for at, char := range path {
		var inner claims
		if char != '.' || json.Unmarshal(c[path[:at]], &inner) != nil {
			continue
		}
		if value := inner.find(path[at+1:]); value != nil {
			return value
		}
	}
	return nil
}

func (c claims) text(path string) (text string) {
	if json.Unmarshal(c.find(path), &text) != nil {
		return ""
	}
	return text
}

// list reads an array of texts, or one text, and is nil for anything else. Only OAuth's scope claims are split at spaces.
func (c claims) list(path string) (values []string) {
	if json.Unmarshal(c.find(path), &values) == nil {
		return values
	}
	text := c.text(path)
	switch {
	case text == "":
		return nil
	case path == "scope" || path == "scp":
		return strings.Fields(text)
	}
	return []string{text}
}

// whyNoRole tells the holder of a token why its roles claim granted nothing.
func (c claims) whyNoRole(path string) string {
	// Microsoft Entra ID marks a token so when its user has more groups than fit.
	leftOut := c.find("_claim_names."+path) != nil || path == "groups" && c["hasgroups"] != nil
	switch {
	case c.list(path) != nil:
		return fmt.Sprintf("no value of its claim %q is listed under roles in the configuration", path)
	case leftOut:
		return fmt.Sprintf("its issuer left the claim %q out, as it does for a user with too many groups (group overage); "+
			"have it send only the groups that are assigned to this application, or use app roles", path)
	case c.find(path) == nil:
		return fmt.Sprintf("it has no claim %q; roles_claim chooses another", path)
	}
	return fmt.Sprintf("its claim %q is neither a text nor a list of texts", path)
}
