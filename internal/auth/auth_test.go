package auth

import (
	"errors"
	"testing"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
)

func TestAMethodWithNoRuleIsDeniedEvenToTheFirstAdmin(t *testing.T) {
	token, _ := NewToken()
	admin, err := NewTokens(token).Identify(token)
	if err != nil {
		t.Fatal(err)
	}
	ruleless := healthv1.File_grpc_health_v1_health_proto.Services().Get(0).Methods().Get(0)
	if err := RuleOf(ruleless).Permit(admin); !errors.Is(err, ErrDenied) {
		t.Errorf("got %v", err)
	}
}
