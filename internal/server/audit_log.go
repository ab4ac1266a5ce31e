package server

import (
	"errors"
	"io"
	"net/http"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/witness"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// routeLog serves each tenant as a C2SP tlog-tiles log.
func (s *Server) routeLog(mux *http.ServeMux) {
	mux.HandleFunc("GET /log/{tenant}/checkpoint", s.serveCheckpoint)
	mux.HandleFunc("GET /log/{tenant}/tile/{path...}", s.serveTile)
}

func (s *Server) serveCheckpoint(w http.ResponseWriter, r *http.Request) {
	req := &lacunav1.GetCheckpointRequest{Tenant: r.PathValue("tenant"), Witnessed: true}
	resp, err := lacunav1.NewAuditServiceClient(s.local).GetCheckpoint(forward(r), req)
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write(resp.GetCheckpoint())
}

func (s *Server) serveTile(w http.ResponseWriter, r *http.Request) {
	req := &lacunav1.ReadTileRequest{Tenant: r.PathValue("tenant"), Path: "tile/" + r.PathValue("path")}
	stream, err := lacunav1.NewAuditServiceClient(s.local).ReadTile(forward(r), req)
	var part *lacunav1.ReadTileResponse
	if err == nil {
		part, err = stream.Recv()
	}
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	for ; err == nil; part, err = stream.Recv() {
		_, _ = w.Write(part.GetData()) // a client that has gone ends the stream
	}
	if !errors.Is(err, io.EOF) {
		panic(http.ErrAbortHandler) // half a tile must not pass for a whole one
	}
}

func (t *tenant) startWitnesses() error {
	var witnesses []witness.Witness
	for _, configured := range t.config.Witnesses {
		w, err := witness.New(configured.URL, configured.Key)
		if err != nil {
			return err
		}
		witnesses = append(witnesses, w)
	}
	t.witnesses = witness.NewPanel(t.ledger, witnesses, t.log)
	t.run(t.witnesses.Run)
	return nil
}

func (t *tenant) describeWitnesses() (all []*lacunav1.WitnessStatus) {
	for _, w := range t.witnesses.Status() {
		status := &lacunav1.WitnessStatus{Name: w.Name, Size: uint64(w.Size), Error: w.Failure}
		if w.Size > 0 {
			status.CosignedAt = timestamppb.New(w.Time)
		}
		all = append(all, status)
	}
	return all
}
