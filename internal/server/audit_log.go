package server

import (
	"errors"
	"io"
	"net/http"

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
