package admission

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/accesslog"
	"github.com/lacuna-ledger/lacuna/internal/server/given"
	"github.com/lacuna-ledger/lacuna/internal/server/tenant"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// accountFor stands before every response, so a method that gives content or names is logged without doing anything.
func (c *Call) accountFor(response any) error {
	if !c.Method.gives || c.passedOn {
		return nil
	}
	if _, piped := response.(*lacunav1.PipeResponse); piped {
		return nil // its results may be of several tenants, and each fails alone: the pipe calls Account
	}
	if c.Tenant == nil {
		return fmt.Errorf("%s gives content, and its request names no tenant whose access log could have that", c.Method.name)
	}
	found := given.Finder{State: c.Tenant.Ledger.State, Request: c.request}
	found.Search(response.(proto.Message))
	return c.Account(c.Method, c.Tenant, &found)
}

// Account puts what is about to be sent into a tenant's access log. After an error it must not be sent.
func (c *Call) Account(m *Method, t *tenant.Tenant, found *given.Finder) error {
	switch {
	case found.Err != nil:
		return found.Err
	case found.IsEmpty():
		return nil
	case !found.IsRead:
		t.Accesses.Record(c.callerOf(m, c.purpose), &found.Given)
		return nil
	}
	return t.Accesses.Read(c.ctx, c.callerOf(m, c.purpose), &found.Given, c.Caller.Has(lacunav1.Role_ROLE_COMPLIANCE))
}

func (c *Call) callerOf(m *Method, purpose string) accesslog.Caller {
	by := accesslog.Caller{Call: m.name[strings.LastIndexByte(m.name, '/')+1:], Purpose: purpose}
	if c.Caller != nil {
		by.Principal = c.Caller.Principal
	}
	return by
}

// checkPurpose comes before any use of the purpose, so the log has only words from the configuration.
func (c *Call) checkPurpose(t *tenant.Tenant) error {
	if c.purpose == "" {
		return nil
	}
	err := t.CheckPurpose(c.purpose)
	if err != nil {
		t.Accesses.Refuse(c.callerOf(c.Method, ""), lacunav1.RefusalPurpose)
	}
	return err
}

// Outcome returns the status of a call that has ended, and counts it: in the
// metrics, and in the access log if its credential was refused. t may be nil.
func (c *Call) Outcome(m *Method, t *tenant.Tenant, err error, started time.Time) *status.Status {
	outcome := m.outcome(err, started)
	if c.passedOn {
		return outcome // the leader's access log has it
	}
	switch outcome.Code() {
	case codes.Unauthenticated:
		c.countRefusal(m, t, lacunav1.RefusalUnauthenticated)
	case codes.PermissionDenied:
		c.countRefusal(m, t, lacunav1.RefusalDenied)
	default:
	}
	return outcome
}

// countRefusal uses the log of the credential's own tenant. A stranger has none, and no request of a stranger is ever read.
func (c *Call) countRefusal(m *Method, t *tenant.Tenant, why string) {
	if t == nil && c.Caller != nil {
		t = c.gate.Tenants.Get(c.Caller.Tenant)
	}
	if t == nil {
		t = c.gate.Tenants.ForStrangers()
	}
	if t != nil && t.Failure == nil {
		t.Accesses.Refuse(c.callerOf(m, ""), why)
	}
}
