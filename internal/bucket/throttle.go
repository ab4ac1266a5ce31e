package bucket

import (
	"errors"
	"net/http"
	"strconv"
	"time"
)

const (
	// leastPause is just over the second that R2 and Google Cloud Storage want between two writes of one object.
	leastPause   = 1100 * time.Millisecond
	longestPause = 10 * time.Second
)

// patient holds back an answer that says "slow down", since the client library's
// own pauses are so short that all its attempts can fall within one second.
type patient struct{ next http.RoundTripper }

func (t patient) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return resp, err
	}
	seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16) // 0 for a date, or for none
	select {
	case <-time.After(min(max(time.Duration(seconds)*time.Second, leastPause), longestPause)):
		return resp, nil
	case <-req.Context().Done():
		return nil, errors.Join(req.Context().Err(), resp.Body.Close())
	}
}
