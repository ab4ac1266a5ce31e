package session

import (
	"errors"
	"fmt"
	"testing"
	"time"
)

func TestFullVaultRefusesUntilSomethingExpires(t *testing.T) {
	v, now := newVault[int](time.Minute, time.Hour), time.Unix(0, 0)
	for i := range maxHeld {
		key := digestOf(fmt.Sprint(i))
		v.items[key] = &held[int]{i, key, now, now}
	}
	if _, err := v.put(digestOf("late"), 0, now); !errors.Is(err, ErrFull) {
		t.Errorf("a full vault gives %v", err)
	}
	if _, err := v.put(digestOf("late"), 0, now.Add(time.Minute)); err != nil || len(v.items) != 1 {
		t.Errorf("after expiry it gives %v, and holds %d", err, len(v.items))
	}
}
