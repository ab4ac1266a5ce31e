package server_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func everyMethod() (methods []protoreflect.MethodDescriptor) {
	protoregistry.GlobalFiles.RangeFilesByPackage("lacuna.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for j, all := 0, file.Services().Get(i).Methods(); j < all.Len(); j++ {
				methods = append(methods, all.Get(j))
			}
		}
		return true
	})
	return methods
}

func statedRoles(m protoreflect.MethodDescriptor) []lacunav1.Role {
	return proto.GetExtension(m.Options(), lacunav1.E_Roles).([]lacunav1.Role)
}

type httpRule struct {
	Selector, Get, Post string
	More                []httpRule `yaml:"additional_bindings"`
}

// httpRules returns the routes of each method: those that are generated, and those with raw bodies.
func httpRules(t *testing.T) map[string][]httpRule {
	const root = "/api/v1/tenants/{tenant}"
	rules := map[string][]httpRule{
		"lacuna.v1.LedgerService.Append":             {{Post: root + "/facts/raw?stream=s&type=t"}},
		"lacuna.v1.LedgerService.Get":                {{Get: root + "/entries/{seq}/payload"}, {Get: root + "/entries/{seq}/view"}, {Get: root + "/entries/{seq}/projection"}},
		"lacuna.v1.LedgerService.Pipe":               {{Post: root + "/pipe"}},
		"lacuna.v1.LedgerService.Upload":             {{Post: root + "/blobs"}},
		"lacuna.v1.LedgerService.Download":           {{Get: root + "/blobs/" + strings.Repeat("ab", 32)}},
		"lacuna.v1.AuditService.Prove":               {{Get: root + "/entries/{seq}/proof/raw"}},
		"lacuna.v1.AuditService.Disclose":            {{Post: root + "/entries/{seq}/disclosure/raw"}},
		"lacuna.v1.ComplianceService.GetCertificate": {{Get: root + "/erasures/{seq}/certificate/raw"}},
	}
	var file struct{ HTTP struct{ Rules []httpRule } }
	succeed(t, yaml.Unmarshal(sure(os.ReadFile("../../proto/lacuna/v1/http.yaml")), &file))
	for _, rule := range file.HTTP.Rules {
		rules[rule.Selector] = slices.Concat(rules[rule.Selector], []httpRule{rule}, rule.More)
	}
	return rules
}

// A verdict is what the checks in front of a handler decided.
type verdict string

const (
	admitted verdict = "admitted"
	unknown  verdict = "unauthenticated"
	denied   verdict = "denied"
)

func tryGRPC(t *testing.T, conn *grpc.ClientConn, m protoreflect.MethodDescriptor, tenant string) verdict {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var request, response proto.Message = dynamicpb.NewMessage(m.Input()), dynamicpb.NewMessage(m.Output())
	if m.Name() == "Pipe" {
		response, request = new(lacunav1.PipeResponse), &lacunav1.PipeRequest{Calls: []*lacunav1.Call{
			{Request: &lacunav1.Call_Get{Get: &lacunav1.GetRequest{Tenant: tenant}}},
			{Request: &lacunav1.Call_Append{Append: &lacunav1.AppendRequest{Tenant: tenant}}},
		}}
	} else if field := m.Input().Fields().ByName("tenant"); field != nil {
		request.ProtoReflect().Set(field, protoreflect.ValueOfString(tenant))
	}
	stream := sure(conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+string(m.Parent().FullName())+"/"+string(m.Name())))
	_, _ = stream.SendMsg(request), stream.CloseSend()
	code := status.Code(stream.RecvMsg(response))
	if piped, ok := response.(*lacunav1.PipeResponse); ok && code == codes.OK &&
		!slices.ContainsFunc(piped.GetResults(), func(r *lacunav1.Result) bool { return codes.Code(r.GetFailure().GetCode()) != codes.PermissionDenied }) {
		code = codes.PermissionDenied
	}
	switch code {
	case codes.Unauthenticated:
		return unknown
	case codes.PermissionDenied:
		return denied
	case codes.Unimplemented, codes.Internal, codes.Unavailable:
		return verdict(code.String())
	}
	return admitted
}

var pathParameter = regexp.MustCompile(`\{\w+\}`)

func tryHTTP(c httpCaller, rule httpRule, tenant string) verdict {
	method, body := http.MethodGet, ""
	if rule.Post != "" {
		method, body = http.MethodPost, "{}"
	}
	if strings.HasSuffix(rule.Post, "/pipe") {
		body = `{"calls": [{"get": {}}, {"append": {}}]}`
	}
	path := pathParameter.ReplaceAllString(strings.Replace(rule.Get+rule.Post, "{tenant}", tenant, 1), "0")
	response, err := c.client.Do(c.request(method, path, strings.NewReader(body)))
	succeed(c.t, err)
	defer response.Body.Close()
	first, _ := bufio.NewReader(response.Body).ReadString('\n') // a subscription has no end
	refusals := strings.Count(first, lacunav1.ReasonRole) + strings.Count(first, lacunav1.ReasonTenant)
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return unknown
	case response.StatusCode == http.StatusForbidden, refusals == 2:
		return denied
	case response.StatusCode >= 500, strings.Contains(first, lacunav1.ReasonNoRoute):
		return verdict(first)
	}
	return admitted
}

func TestEveryMethodWithEveryCredential(t *testing.T) {
	d := servertest.Start(t)
	d.CreateTenant("other")
	type credential struct {
		name, token, tenant string
		want                func(protoreflect.MethodDescriptor) verdict
	}
	always := func(v verdict) func(protoreflect.MethodDescriptor) verdict {
		return func(protoreflect.MethodDescriptor) verdict { return v }
	}
	foreign := d.TenantToken("other", adminRole)
	credentials := []credential{
		{"no credential", "", "default", always(unknown)},
		{"a token that was never made", "lacuna_" + strings.Repeat("0", 64), "default", always(unknown)},
		{"another tenant's admin", foreign, "default", always(denied)},
		{"an admin, in a tenant that does not exist", foreign, "absent", always(denied)},
		{"the first admin", d.AdminToken, "other", always(admitted)},
	}
	for role := writerRole; role <= adminRole; role++ {
		credentials = append(credentials, credential{role.Name(), d.Token(role), "default", func(m protoreflect.MethodDescriptor) verdict {
			if proto.GetExtension(m.Options(), lacunav1.E_SpansTenants).(bool) || role != adminRole && !slices.Contains(statedRoles(m), role) {
				return denied
			}
			return admitted
		}})
	}

	rules := httpRules(t)
	for _, m := range everyMethod() {
		if len(statedRoles(m)) == 0 {
			t.Errorf("%s states no roles", m.FullName())
		}
		if len(rules[string(m.FullName())]) == 0 {
			t.Errorf("%s has no route in proto/lacuna/v1/http.yaml", m.FullName())
		}
	}
	for _, c := range credentials {
		conn := d.Conn(c.token)
		for _, m := range everyMethod() {
			if got := tryGRPC(t, conn, m, c.tenant); got != c.want(m) {
				t.Errorf("%s with %s: %s, want %s", m.FullName(), c.name, got, c.want(m))
			}
			for _, rule := range rules[string(m.FullName())] {
				if got := tryHTTP(httpAs(t, d, c.token), rule, c.tenant); got != c.want(m) {
					t.Errorf("%s with %s: %s, want %s", rule.Get+rule.Post, c.name, got, c.want(m))
				}
			}
		}
	}
}

// The test above takes the options at their word. This one holds them to what the roles are for.
func TestTheRolesStayNarrow(t *testing.T) {
	want := map[lacunav1.Role][]string{
		writerRole: {"Append", "CancelUpload", "Pipe", "Upload"},
		readerRole: {
			"Download", "Get", "Pipe", "Read", "Subscribe",
			"CreateConsumer", "ReadConsumer", "Acknowledge", "ListConsumers", "RemoveConsumer",
		},
	}
	for _, m := range everyMethod() {
		service := m.Parent().Name()
		for _, role := range statedRoles(m) {
			if allowed, narrow := want[role]; narrow && service != "ConsoleService" && m.Name() != "GetStatus" && !slices.Contains(allowed, string(m.Name())) {
				t.Errorf("a %s may call %s", role.Name(), m.FullName())
			}
			if role == auditorRole && service != "ConsoleService" && (service == "LedgerService" || m.Name() == "Disclose" || canHoldContent(m.Output(), 0)) {
				t.Errorf("%s could give an auditor content, a name or a salt", m.FullName())
			}
		}
	}
}

func canHoldContent(message protoreflect.MessageDescriptor, depth int) bool {
	for i := 0; i < message.Fields().Len() && depth < 8; i++ {
		if inner := message.Fields().Get(i).Message(); inner != nil && canHoldContent(inner, depth+1) {
			return true
		}
	}
	return slices.Contains([]protoreflect.FullName{"lacuna.v1.Content", "lacuna.v1.Name", "lacuna.v1.Reason", "lacuna.v1.Receipt"}, message.FullName())
}

func TestHealthIsOpenAndReflectionIsNot(t *testing.T) {
	d := servertest.Start(t)
	health := healthv1.NewHealthClient(d.Conn(""))
	for _, service := range []string{"", "liveness", "lacuna.v1.LedgerService"} {
		if got := sure(health.Check(t.Context(), &healthv1.HealthCheckRequest{Service: service})); got.GetStatus() != healthv1.HealthCheckResponse_SERVING {
			t.Errorf("%q is %v", service, got)
		}
	}
	list := func(token string) (string, error) {
		stream := sure(reflectionv1.NewServerReflectionClient(d.Conn(token)).ServerReflectionInfo(t.Context()))
		if err := stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: new(reflectionv1.ServerReflectionRequest_ListServices)}); err != nil && !errors.Is(err, io.EOF) {
			return "", err
		}
		listed, err := stream.Recv()
		return listed.String(), err
	}
	_, err := list("")
	wantRefusal(t, err, codes.Unauthenticated, lacunav1.ReasonUnauthenticated)
	wantText(t, sure(list(d.Token(writerRole))), "lacuna.v1.LedgerService", "lacuna.v1.AdminService")
}
