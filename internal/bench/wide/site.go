package wide

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/bench/daemon"
	"github.com/lacuna-ledger/lacuna/internal/bench/process"
)

const api = "/api/v1/tenants/default"

var placeholder = regexp.MustCompile(`\{[a-z]+\}`)

// A Site is one ledger, and what the probes have learnt of it.
type Site struct {
	// Facts is what the ledger held before the probes. Appended and Erased count what they did.
	Facts, Appended, Erased uint64

	daemon    *daemon.Daemon
	client    *http.Client
	variables map[string]string
	rounds    int
}

// NewSite keeps its files in the daemon's home.
func NewSite(d *daemon.Daemon, facts uint64) (*Site, error) {
	token, tokenErr := d.Data().AdminToken()
	jar, jarErr := cookiejar.New(nil)
	var rows []byte
	for row := range importedRows {
		rows = fmt.Appendf(rows, `{"row": %d}`+"\n", row)
	}
	err := errors.Join(tokenErr, jarErr,
		os.WriteFile(filepath.Join(d.Home, "rows.jsonl"), rows, 0o600),
		os.WriteFile(filepath.Join(d.Home, "payload.json"), []byte(`{"amount": 120}`), 0o600))
	return &Site{
		Facts: facts, daemon: d,
		client: &http.Client{
			Transport: d.Transport(), Jar: jar,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		variables: map[string]string{
			"api": api, "token": token, "old": fmt.Sprint(facts / 2),
			"dir": d.Home, "data": d.Data().Path, "store": d.Snapshots, "deletions": d.DeletionLedger,
		},
	}, err
}

// expand leaves a variable that is not set as it is, such as a field in a template of `import`.
func (s *Site) expand(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(name string) string {
		if value, ok := s.variables[strings.Trim(name, "{}")]; ok {
			return value
		}
		return name
	})
}

func (s *Site) time(ctx context.Context, p probe) (time.Duration, error) {
	if err := s.ready(ctx, p.offline); err != nil {
		return 0, err
	}
	want := regexp.MustCompile(p.want)
	call := s.request
	if strings.HasPrefix(p.call, "lacuna ") {
		call = s.command
	}
	began := time.Now()
	answer, err := call(ctx, p)
	for busy := p.poll != ""; busy && err == nil; {
		time.Sleep(time.Since(began) / 20)
		var progress []byte
		progress, err = s.request(ctx, probe{call: p.poll})
		busy = bytes.Contains(progress, []byte(p.busy))
	}
	took := time.Since(began)
	if err == nil && p.save != "" {
		err = os.WriteFile(filepath.Join(s.daemon.Home, p.save), answer, 0o600)
	}
	if err != nil {
		return 0, err
	}
	if p.call == serve {
		s.daemon.Settle(ctx)
	}
	return took, s.keep(want, answer)
}

func (s *Site) ready(ctx context.Context, offline bool) error {
	switch serving := s.daemon.Serving(); {
	case offline && serving:
		s.client.CloseIdleConnections()
		return s.daemon.Stop(ctx)
	case !offline && !serving:
		defer s.daemon.Settle(ctx)
		return s.daemon.Start(ctx)
	}
	return nil
}

func (s *Site) command(ctx context.Context, p probe) ([]byte, error) {
	if p.call == serve {
		return nil, s.daemon.Start(ctx)
	}
	args := []string{"--json"}
	if !strings.Contains(p.more, "--data ") {
		args = append(args, "--data", s.daemon.Data().Path)
	}
	for _, word := range strings.Fields(p.bare() + " " + p.more)[1:] {
		args = append(args, s.expand(word))
	}
	cmd := process.Command(s.daemon.Binary, args...)
	output := new(head)
	cmd.Stdout = output
	err := process.Run(ctx, cmd)
	return output.kept, err
}

// head keeps the first MiB or so, since a listing of the whole ledger is too large to hold.
type head struct{ kept []byte }

func (h *head) Write(p []byte) (int, error) {
	if len(h.kept) < 1<<20 {
		h.kept = append(h.kept, p...)
	}
	return len(p), nil
}

func (s *Site) request(ctx context.Context, p probe) ([]byte, error) {
	method, path, _ := strings.Cut(p.bare(), " ")
	body := p.more
	header := "Authorization"
	value := "Bearer {token}"
	if strings.HasPrefix(path, "/console/") {
		header = "Content-Type"
		value = "application/x-www-form-urlencoded"
		if method == http.MethodPost {
			body += "&form_key={formkey}"
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, s.daemon.URL()+s.expand(path), strings.NewReader(s.expand(body)))
	if err != nil {
		return nil, err
	}
	request.Header.Set(header, s.expand(value))
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := p.read(response)
	// A page that wants a sign-in redirects too, so a redirect is good only where its target is checked.
	good := response.StatusCode == http.StatusOK || response.StatusCode == http.StatusSeeOther && p.want != ""
	if !good || bytes.Contains(answer, []byte(`{"error":`)) {
		return nil, fmt.Errorf("%s: %s", response.Status, excerpt(answer))
	}
	return answer, err
}

func (p probe) read(response *http.Response) (answer []byte, err error) {
	if !p.endless || response.StatusCode != http.StatusOK {
		return io.ReadAll(io.MultiReader(strings.NewReader(response.Header.Get("Location")+"\n"), response.Body))
	}
	lines := bufio.NewReader(response.Body)
	want := regexp.MustCompile(p.want)
	for err == nil && !want.Match(answer) {
		answer, err = lines.ReadBytes('\n')
	}
	return answer, err
}
