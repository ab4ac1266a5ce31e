package service

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyASilentStreamRepeatsItsPosition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent []int
		beat := newHeartbeat(func(response *int) error {
			sent = append(sent, *response)
			return nil
		}, func(last *int) *int { return new(-*last) })
		time.Sleep(time.Hour) // it has no position yet
		beat.startAt(new(-1))
		time.Sleep(heartbeatPause + time.Second)
		for response := 2; response <= 4; response++ {
			if err := beat.send(&response); err != nil {
				t.Fatal(err)
			}
			time.Sleep(heartbeatPause - time.Second)
		}
		time.Sleep(2 * heartbeatPause)
		beat.stop()
		time.Sleep(time.Hour)
		if want := []int{-1, 2, 3, 4, -4, -4}; !slices.Equal(sent, want) {
			t.Errorf("sent %v, want %v", sent, want)
		}
	})
}
