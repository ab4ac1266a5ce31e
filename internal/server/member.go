package server

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/lacuna-ledger/lacuna/internal/cluster"
)

// openAsMember opens what the folder has of its cluster, and waits for no other member.
func (s *Server) openAsMember() (err error) {
	if err := s.loadTokens(); err != nil {
		return err
	}
	o := cluster.Options{
		Dir: s.dir, Config: s.options.Config.Cluster, Bootstrap: s.options.Bootstrap, Version: Version(),
		Network: s.options.Network, Disk: s.options.Disk, Reserve: s.reserve, Log: s.log,
	}
	s.cluster, err = s.tenants.JoinCluster(o, s.tokens, func() ([]string, error) {
		names, _, err := s.tenantsToOpen()
		return names, err
	})
	if err != nil {
		return err
	}
	s.workers.Go(func() {
		select {
		case err := <-s.cluster.Failed():
			s.fail(err)
		case <-s.ctx.Done():
		}
	})
	return s.cluster.Start()
}

// A memberCollector gives the metrics of a cluster. Those of each member come from the leader alone.
type memberCollector struct{ cluster *cluster.Cluster }

// Describe leaves the collector unchecked, since members come and go.
func (memberCollector) Describe(chan<- *prometheus.Desc) {}

func (c memberCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, labels prometheus.Labels, value uint64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("lacuna_cluster_"+name, help, nil, labels), prometheus.GaugeValue, float64(value))
	}
	truth := map[bool]uint64{true: 1}
	leader := c.cluster.Leader()
	gauge("has_leader", "1 if this member knows of a leader.", nil, truth[leader != ""])
	gauge("is_leader", "1 if this member leads.", nil, truth[leader == c.cluster.Self().GetName()])
	for _, m := range c.cluster.LastSurvey() {
		labels := prometheus.Labels{"member": m.GetName()}
		gauge("member_up", "1 if the member answers the leader, and could lead.", labels, truth[m.GetProblem() == ""])
		gauge("member_votes", "1 once the member has caught up.", labels, truth[m.GetVoter()])
		if m.GetReachable() {
			gauge("member_lag_entries", "How many entries the member has fewer than the one with the most.", labels, m.GetLag())
		}
		heldUp := 0
		for _, held := range m.GetHoldsUp() {
			heldUp += len(held.GetErasures())
		}
		gauge("member_held_up_erasures", "Incomplete erasures that the member is not known to have shredded.", labels, uint64(heldUp))
	}
}
