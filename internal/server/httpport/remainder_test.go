package httpport_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func TestTheRemainderOfAFactAtEachStageOfItsErasure(t *testing.T) {
	d := servertest.Start(t)
	call := func(status int, method, path, body string) (string, http.Header) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+d.HTTPAddr+"/api/v1/tenants/default"+path, strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Authorization", "Bearer "+d.AdminToken)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != status {
			t.Fatalf("%s %s: %s, %v: %s", method, path, response.Status, err, answer)
		}
		return string(answer), response.Header
	}
	expect := func(want, partly string) {
		t.Helper()
		got, header := call(http.StatusOK, "GET", "/entries/1/remainder", "")
		if got != want || header.Get("Lacuna-Partly-Erased") != partly || header.Get("Lacuna-Media-Type") != "application/json" {
			t.Errorf("got %s with %v, want %s", got, header, want)
		}
	}

	const payload = `{"amount": 1.50, "guarantor": "Cy Dunn"}`
	call(http.StatusOK, "POST", "/facts", `{"facts": [{"stream": "s", "type": "t", "payload_json": `+payload+`,
		"personal": [{"subject": "Cy Dunn", "pointer": "/guarantor"}]}]}`)
	expect(payload, "")
	call(http.StatusNotFound, "GET", "/entries/0/remainder", "")

	call(http.StatusOK, "POST", "/erasures", `{"erasure": {"subject": "Cy Dunn", "reason": "asked"}}`)
	expect(`{"amount": 1.50, "guarantor": null}`, "true")
	call(http.StatusGone, "GET", "/entries/1/payload", "")

	call(http.StatusOK, "POST", "/erasures", `{"erasure": {"facts": [1], "reason": "asked"}}`)
	call(http.StatusGone, "GET", "/entries/1/remainder", "")
}
