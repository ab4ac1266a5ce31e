// Package failovertest runs three real daemons under load, kills, pauses, cuts off and restarts them,
// and checks that what their callers saw is linearizable.
//
//	members_test.go   the processes
//	link_test.go      what stands between two of them
//	faults_test.go    what is done to them
//	load_test.go      the callers
//	history_test.go   what they saw, and the model that it must fit
//
// The daemons are built without the race detector, so the tests do not run under it.
package failovertest
