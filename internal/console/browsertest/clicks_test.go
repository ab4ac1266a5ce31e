//go:build outside

package browsertest

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// A slowLine stands between a browser and the daemon. It delays each form, and can hold the answer to one
// back until the browser gives that up. So the second click comes before that answer however busy the machine is.
type slowLine struct {
	host         string
	holding      atomic.Bool
	posts, taken atomic.Int64
}

func newSlowLine(d *daemon) *slowLine {
	line := new(slowLine)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: d.HTTP})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			line.posts.Add(1)
			time.Sleep(150 * time.Millisecond)
		}
		if r.Method != http.MethodPost || !line.holding.Swap(false) {
			proxy.ServeHTTP(w, r)
			return
		}
		proxy.ServeHTTP(httptest.NewRecorder(), r)
		line.taken.Add(1)
		<-r.Context().Done()
	}))
	d.t.Cleanup(server.Close)
	line.host = strings.TrimPrefix(server.URL, "http://")
	return line
}

// doubleClick presses a button twice with the mouse, and waits for the page that says a phrase.
func (line *slowLine) doubleClick(b *tab, label, phrase string) {
	b.t.Helper()
	b.reach(label)
	at := ask(b, chromedp.Evaluate[[]float64](`(r => [r.x + r.width/2, r.y + r.height/2])(document.activeElement.getBoundingClientRect())`))
	posts, taken := line.posts.Load(), line.taken.Load()
	line.holding.Store(true)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
	eventually(b.t, "the daemon has answered the first click", func() bool { return line.taken.Load() > taken })
	b.do(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
	b.await(phrase)
	if sent := line.posts.Load() - posts; sent != 2 || b.count(".banner.bad") > 0 {
		b.t.Fatalf("%q was sent %d times, and leads to:\n%s", label, sent, b.text())
	}
}

func TestADoubleClickActsOnce(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.fact("loan.approved", "loan/1", "Ada Byron")
	line := newSlowLine(d)
	link := d.run("console", "--url", "http://"+line.host)
	d.HTTP = line.host
	b := d.openTab()
	b.do(chromedp.Navigate(link))
	line.doubleClick(b, "Continue", "Facts retained")

	b.open("holds")
	b.fill("text", "Ada Byron")
	b.fill("reason", "court case 31")
	line.doubleClick(b, "Place hold", "Hold 2 is in place")
	b.fill("release_reason", "closed")
	line.doubleClick(b, "Release", "Hold 2 is released")

	b.open("retention")
	b.fill("policy", "loans")
	b.fill("type", "loan.approved")
	b.fill("rule", "Is due")
	b.fill("days", "9")
	line.doubleClick(b, "Set rule", "Rule 4 is set")
	b.lacks("It replaces")

	b.plan("Ada Byron")
	b.fill("reason", "case 7")
	b.tick("understood")
	line.doubleClick(b, "Erase 1 fact", "The erasure is complete")
	d.refresh()
	if d.Size != 7 {
		t.Errorf("the ledger has %d entries:\n%s", d.Size, d.run("log", "--all"))
	}
}
