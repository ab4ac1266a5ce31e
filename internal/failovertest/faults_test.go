//go:build linux && !race

package failovertest

import (
	"syscall"
	"time"
)

// A fault is done to a cluster in which all is well. What it returns undoes it.
type fault struct {
	name string
	do   func(leader, follower, third *member) (undo func())
	// stopsAll is set if no majority is left.
	stopsAll bool
}

// A short run has the first few.
var allFaults = []fault{
	{name: "leader killed", do: func(leader, _, _ *member) func() { return kill(leader) }},
	{name: "leader paused, and woken alone", do: pauseAndWakeAlone},
	{name: "leader cut off", do: func(leader, follower, third *member) func() { return cut(leader, follower, third) }},
	{name: "follower cut off", do: func(leader, follower, third *member) func() { return cut(follower, leader, third) }},
	{name: "all killed", do: func(leader, follower, third *member) func() { return kill(leader, follower, third) }, stopsAll: true},
	{name: "leader paused", do: func(leader, _, _ *member) func() { return pause(leader) }},
	{name: "follower killed", do: func(_, follower, _ *member) func() { return kill(follower) }},
	{name: "follower paused", do: func(_, follower, _ *member) func() { return pause(follower) }},
	{name: "leader cut from one", do: func(leader, follower, _ *member) func() { return cut(leader, follower) }},
	{name: "both followers paused", do: func(_, follower, third *member) func() { return pause(follower, third) }, stopsAll: true},
	{name: "leader and one killed", do: func(leader, follower, _ *member) func() { return kill(leader, follower) }, stopsAll: true},
}

func kill(members ...*member) (undo func()) {
	for _, m := range members {
		m.kill()
	}
	return func() {
		for _, m := range members {
			m.start()
		}
	}
}

func pause(members ...*member) (undo func()) {
	for _, m := range members {
		m.signal(syscall.SIGSTOP)
	}
	return func() {
		for _, m := range members {
			m.signal(syscall.SIGCONT)
		}
	}
}

// pauseAndWakeAlone has callers reach a leader that has been replaced, and has no way to hear of that.
func pauseAndWakeAlone(leader, follower, third *member) (undo func()) {
	wake := pause(leader)
	heal := cut(leader, follower, third)
	return func() {
		wake()
		time.Sleep(defaultElectionTimeout)
		heal()
	}
}

// cut leaves the member's clients with it.
func cut(m *member, from ...*member) (undo func()) {
	var links []*link
	for _, other := range from {
		links = append(links, m.links[other], other.links[m])
	}
	for _, l := range links {
		l.cut()
	}
	return func() {
		for _, l := range links {
			l.heal()
		}
	}
}
