package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/server/tenant"
)

// newMetrics registers what concerns the whole daemon. The gate adds its counts of calls.
func (s *Server) newMetrics() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(tenant.Collector{Tenants: s.tenants, DaemonChecks: s.checks},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gauge := func(name, help string, labels prometheus.Labels, value func() int64) {
		options := prometheus.GaugeOpts{Name: "lacuna_" + name, Help: help, ConstLabels: labels}
		registry.MustRegister(prometheus.NewGaugeFunc(options, func() float64 { return float64(value()) }))
	}
	gauge("build_info", "Always 1.", prometheus.Labels{"version": Version()}, func() int64 { return 1 })
	gauge("calls_open", "Calls and streams under way.", nil, func() int64 { return s.gate.Load().Calls })
	gauge("arriving_bytes", "Requests that were read and are not yet worked on.", nil, func() int64 { return s.gate.Load().Arriving })
	gauge("unsent_bytes", "Responses that wait for slow clients.", nil, func() int64 { return s.gate.Load().Unsent })
	for folder, path := range map[string]string{"data": s.dir.Path, "keys": s.dir.KeysRoot()} {
		labels := prometheus.Labels{"folder": folder}
		// A file system that does not answer gives zeros, which sets off the alert for a full one.
		gauge("disk_free_bytes", "Room left on the folder's file system.", labels, func() int64 {
			free, _, _ := durable.Room(path)
			return int64(free)
		})
		gauge("disk_size_bytes", "Size of the folder's file system.", labels, func() int64 {
			_, size, _ := durable.Room(path)
			return int64(size)
		})
	}
	if s.cluster != nil {
		registry.MustRegister(memberCollector{s.cluster})
	}
	if s.tls != nil {
		gauge("tls_expiry_timestamp_seconds", "When the daemon's certificate expires.", nil, func() int64 {
			return s.tls.latest().Certificates[0].Leaf.NotAfter.Unix()
		})
	}
	return registry
}
