// Package clustersim holds only tests. They run whole daemons as a cluster, under load, while the
// network, the power and the members fail. docs/testing.md describes them.
//
//	world_test.go     one run, from its seed to its last check
//	machine_test.go   a daemon on a simulated disk
//	network_test.go   what lies between the machines
//	faults_test.go    what goes wrong
//	operator_test.go  removes and adds members
//	clients_test.go   the load, and what its answers promise
//	watch_test.go     sees every secret and every Raft entry as it is written
//	checks_test.go    holds the folders against the promises
//	sabotage_test.go  breaks each guard
package clustersim
