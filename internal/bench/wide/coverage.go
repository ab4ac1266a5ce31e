package wide

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/bench/process"
)

// leftOut says why a command, with all below it, or a route is not timed.
var leftOut = map[string]string{
	"lacuna demo":           "it makes a ledger of its own",
	"lacuna adopt":          "it needs a folder that may be a copy, and writes one small file",
	"POST /api/v1/adoption": "it needs a folder that may be a copy, and writes one small file",
	"lacuna help":           "it opens no ledger",
	"lacuna completion":     "it opens no ledger",

	"lacuna approve": needsApproval,
	"lacuna reject":  needsApproval,
	"GET /api/v1/tenants/{tenant}/approvals/{request}":          needsApproval,
	"POST /api/v1/tenants/{tenant}/approvals/{request}/approve": needsApproval,
	"POST /api/v1/tenants/{tenant}/approvals/{request}/reject":  needsApproval,

	"GET /console/approvals/{seq}":          needsApproval,
	"POST /console/approvals/{seq}/approve": needsApproval,
	"POST /console/approvals/{seq}/reject":  needsApproval,
	"GET /console/sign-in/{provider}":       "it needs an OIDC provider, and opens no ledger",
	"GET /console/callback/{host}":          "it needs an OIDC provider, and opens no ledger",

	"lacuna cluster":                       changesMembers,
	"GET /api/v1/tenants/{tenant}/cluster": "it needs a cluster, and reads no ledger",
	"POST /api/v1/cluster/members":         changesMembers,
	"POST /api/v1/cluster/members/remove":  changesMembers,
	"POST /api/v1/cluster/leader":          changesMembers,

	"lacuna keys rotate":                        "the row rotate times it",
	"POST /api/v1/tenants/{tenant}/keys/rotate": "the row rotate times it",
	"lacuna keys move":                          "it is a rotation, and needs a second place for the root",
	"POST /api/v1/tenants/{tenant}/keys/move":   "it is a rotation, and needs a second place for the root",
}

const changesMembers = "it needs a cluster, and takes the same time on a ledger of any size"

const needsApproval = "it needs a tenant that requires approval, where no other erasure or release could be timed"

var consoleRoute = regexp.MustCompile(`"((?:GET|POST) /console/[^"]*)"`)

// CheckCoverage names the binary's commands, and the routes and pages in a
// source tree, that the scripts do not time and that are not left out.
func CheckCoverage(ctx context.Context, binary, source string, scripts ...Script) error {
	commands, commandsErr := commandsUnder(ctx, binary, nil)
	routes, routesErr := routesIn(source)
	if err := errors.Join(commandsErr, routesErr); err != nil {
		return err
	}
	var timed []probe
	for _, s := range slices.Concat(scripts...) {
		timed = append(timed, s.probes...)
	}
	missing := slices.DeleteFunc(append(commands, routes...), func(offered string) bool {
		return leftOut[offered] != "" || slices.ContainsFunc(timed, func(p probe) bool { return !p.untimed && p.times(offered) })
	})
	if len(missing) > 0 {
		slices.Sort(missing)
		return fmt.Errorf("neither timed nor left out with a reason: %s", strings.Join(missing, ", "))
	}
	return nil
}

func (p probe) times(offered string) bool {
	if strings.HasPrefix(offered, "lacuna ") {
		return strings.HasPrefix(p.call+" ", offered+" ")
	}
	route, _, _ := strings.Cut(strings.Replace(p.bare(), "{api}", api, 1), "?")
	matches, _ := path.Match(placeholder.ReplaceAllString(offered, "*"), route) // A bad pattern is reported as not timed.
	return matches
}

// commandsUnder asks the binary what a shell would complete.
func commandsUnder(ctx context.Context, binary string, words []string) (commands []string, _ error) {
	name := strings.Join(append([]string{"lacuna"}, words...), " ")
	if leftOut[name] != "" {
		return []string{name}, nil
	}
	cmd := process.Command(binary, slices.Concat([]string{"__complete"}, words, []string{""})...)
	output := new(strings.Builder)
	cmd.Stdout = output
	if err := process.Run(ctx, cmd); err != nil {
		return nil, err
	}
	for line := range strings.Lines(output.String()) {
		if word, _, described := strings.Cut(line, "\t"); described && !strings.HasPrefix(word, "-") {
			below, err := commandsUnder(ctx, binary, append(slices.Clone(words), word))
			if err != nil {
				return nil, err
			}
			commands = append(commands, below...)
		}
	}
	if commands == nil && words == nil {
		return nil, errors.New("the binary lists no commands")
	} else if commands == nil {
		return []string{name}, nil
	}
	return commands, nil
}

func routesIn(source string) (routes []string, _ error) {
	described, apiErr := os.ReadFile(filepath.Join(source, "docs", "openapi.swagger.json"))
	console, consoleErr := os.ReadFile(filepath.Join(source, "internal", "console", "console.go"))
	if err := errors.Join(apiErr, consoleErr); err != nil {
		return nil, fmt.Errorf("-source must be Lacuna's source tree: %w", err)
	}
	var openAPI struct {
		Paths map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal(described, &openAPI); err != nil {
		return nil, fmt.Errorf("read the OpenAPI file: %w", err)
	}
	for route, methods := range openAPI.Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+route)
		}
	}
	pages := consoleRoute.FindAllSubmatch(console, -1)
	if len(routes) == 0 || len(pages) == 0 {
		return nil, fmt.Errorf("found %d routes and %d pages in %s", len(routes), len(pages), source)
	}
	for _, page := range pages {
		routes = append(routes, strings.TrimSuffix(string(page[1]), "{$}"))
	}
	return routes, nil
}
