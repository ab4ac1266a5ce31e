package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime/pprof"
)

// takeProfiles runs Lacuna's side again, for a profile of the load generator
// and, unless the row is offline, of the daemon.
func (b *bench) takeProfiles(ctx context.Context, name string, ours contestant, l *ledger) error {
	if b.profile == "" {
		return nil
	}
	var generator, daemon bytes.Buffer
	if err := errors.Join(os.MkdirAll(b.profile, 0o755), pprof.StartCPUProfile(&generator)); err != nil {
		return err
	}
	taken := make(chan error, 1)
	if l.Serving() {
		go func() { taken <- l.Profile(ctx, &daemon, 2*b.duration) }()
	} else {
		taken <- nil
	}
	_, err := ours.run(ctx)
	for err == nil && len(taken) == 0 {
		_, err = ours.run(ctx)
	}
	pprof.StopCPUProfile()
	if refusal := <-taken; refusal != nil {
		b.progress.Print(refusal)
	} else if daemon.Len() > 0 {
		err = errors.Join(err, os.WriteFile(filepath.Join(b.profile, name+".daemon.prof"), daemon.Bytes(), 0o644))
	}
	return errors.Join(err, os.WriteFile(filepath.Join(b.profile, name+".generator.prof"), generator.Bytes(), 0o644))
}
