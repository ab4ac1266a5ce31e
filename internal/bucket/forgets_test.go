package bucket

import (
	"net/url"
	"testing"
)

func TestGooglesEndpointsAreKnownByName(t *testing.T) {
	for host, want := range map[string]bool{
		"storage.googleapis.com": true, "Storage.GoogleAPIs.com.:443": true, "storage.europe-west3.rep.googleapis.com": true,
		"storage-mine.p.googleapis.com": true, "notgoogleapis.com": false, "storage.googleapis.com.example": false,
	} {
		if isGoogle(url.URL{Host: host}) != want {
			t.Errorf("%s: want %v", host, want)
		}
	}
}
