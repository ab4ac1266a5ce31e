package simulation

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/server"
)

// cutDaemon cuts the power at each sync of a daemon's first start and first
// verification. It has real ports, and so runs on the real clock.
func cutDaemon(t *testing.T, sabotage saboteur) error {
	for at, reached := 0, true; reached; at++ {
		for _, loss := range []faultdisk.Loss{{}, {KeepNames: 1<<64 - 1, KeepFiles: true}} {
			var err error
			if reached, err = cutDaemonAt(t, at, loss, sabotage); err != nil {
				return fmt.Errorf("%w\nin a first start: cut at sync %d, %+v", err, at, loss)
			}
		}
	}
	return nil
}

func cutDaemonAt(t *testing.T, at int, loss faultdisk.Loss, sabotage saboteur) (reached bool, _ error) {
	root := t.TempDir()
	w := &world{root: root, disk: faultdisk.New(root)}
	o := server.Options{Data: filepath.Join(root, "data"), Config: config.Default(), Disk: w.disk.Disk(), Log: slog.New(slog.DiscardHandler)}
	o.Config.Listen, o.Config.HTTP = "127.0.0.1:0", "127.0.0.1:0"
	dir := o.Config.Dir(o.Data)
	var syncs atomic.Int64
	w.disk.Decide(func(op durable.Op) faultdisk.Fault {
		return faultdisk.Fault{Stop: faultdisk.IsSync(op) && syncs.Add(1) > int64(at), Skip: sabotage != nil && sabotage(w, op, 0)}
	})
	s, err := server.Start(o)
	if reached = w.disk.Stopped(); err != nil && !reached {
		return false, err
	}
	// An operator may have copied the token as soon as the daemon served.
	token, _ := dir.AdminToken()
	served := err == nil
	verified := false
	if served {
		_, err := askDaemon(s, token, http.MethodPost, "verification")
		reached = w.disk.Stopped()
		verified = err == nil && !reached
	}
	if w.disk.Stop(); served {
		_ = s.Close() // the disk is off
	}
	w.disk.Decide(nil)
	if _, err := w.disk.Lose(loss); err != nil {
		return reached, err
	}
	if _, err := dir.Daemon(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return reached, fmt.Errorf("commands cannot tell whether a daemon serves: %w", err)
	}
	if s, err = server.Start(o); err != nil {
		return reached, fmt.Errorf("the daemon does not start: %w", err)
	}
	if now, _ := dir.AdminToken(); served && now != token {
		err = errors.New("the admin token has changed")
	}
	if verified {
		status, askErr := askDaemon(s, token, http.MethodGet, "status")
		if !strings.Contains(status, "finished_at") {
			err = errors.Join(err, askErr, errors.New("the verification is forgotten"))
		}
	}
	return reached, errors.Join(err, s.Close())
}

func askDaemon(s *server.Server, token, method, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.HTTPAddr()+"/api/v1/tenants/default/"+path, http.NoBody)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

func TestADaemonStartsAfterAPowerCutInItsFirstStart(t *testing.T) {
	if err := cutDaemon(t, nil); err != nil {
		t.Fatal(err)
	}
}
