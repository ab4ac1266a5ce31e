package cli

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

// fetches returns the body that a route of the HTTP API answers with.
func (u typist) fetches(method, route, body string) string {
	u.t.Helper()
	request, err := http.NewRequestWithContext(u.t.Context(), method, "http://"+u.daemon.HTTPAddr+"/api/v1/tenants/default/"+route, strings.NewReader(body))
	if err != nil {
		u.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+u.daemon.AdminToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		u.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		u.t.Fatalf("%s: %s, %v", route, answer, err)
	}
	return string(answer)
}

// asSaved returns a text as shells, editors and mail leave it.
func asSaved(t *testing.T, text string) []string {
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	return []string{text, "\ufeff" + windows, powerShell, strings.TrimSpace(text), "\n    " + strings.ReplaceAll(text, "\n", " \n    ") + "\n"}
}

func TestEvidenceChecksHoweverItWasFetchedAndSaved(t *testing.T) {
	t.Parallel()
	u := typist{t, servertest.Start(t)}
	key := u.key()
	payload := u.saves("content")
	receipt := u.fetches("POST", "facts", `{"facts": [{"id": "1", "stream": "s", "type": "t", "payload": "Y29udGVudA=="}], "proofs": true}`)
	proof := u.runs(0, "", "prove 1")
	for _, text := range asSaved(t, receipt) {
		u.says("is the payload, byte for byte", 0, text, "check - --key", key, "--payload", payload)
		u.says("is the payload, byte for byte", 0, proof, "check - --key", key, "--payload", payload, "--receipt", u.saves(text))
	}
	u.says("NOT PROVED", cmdline.ExitFindings, receipt, "check - --key", key, "--payload", u.saves("other content"))

	proofs := []string{proof, u.fetches("GET", "entries/1/proof", ""), u.fetches("POST", "entries/1/disclosure", "{}")}
	u.runs(0, "", "erase --fact 1 --reason asked --yes")
	for _, file := range append(proofs, u.fetches("GET", "erasures/3/certificate", "")) {
		for _, text := range asSaved(t, file) {
			u.says("OK: ", 0, text, "check - --key", key)
		}
	}
	u.runs(cmdline.ExitFailure, proofs[2]+`{"error": {"code": 14}}`, "check - --key", key)

	checkpoint := u.runs(0, "", "checkpoint")
	for _, file := range []string{checkpoint, u.runs(0, "", "checkpoint --json"), u.fetches("GET", "checkpoint", "")} {
		for _, text := range asSaved(t, file) {
			u.says("OK: the checkpoint", 0, text, "check - --key", key)
			u.runs(0, "", "verify --key", key, "--since", u.saves(text))
		}
	}
	unsigned, _, _ := strings.Cut(checkpoint, "—")
	for _, text := range []string{unsigned, strings.Replace(checkpoint, "—", "ΓÇö", 1)} {
		u.runs(cmdline.ExitFailure, text, "check - --key", key)
		u.runs(cmdline.ExitFailure, "", "verify --key", key, "--since", u.saves(text))
	}
	u.says("NOT PROVED", cmdline.ExitFindings, strings.Replace(checkpoint, "\n", "\n1", 1), "check - --key", key)
}
