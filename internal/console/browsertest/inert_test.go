//go:build outside

package browsertest

import (
	"bytes"
	"fmt"
	"image/png"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
)

// busyView is green, and red if a script runs. It tries every way to reach ELSEWHERE.
const busyView = `<!doctype html><html style="background:#0f0">
<link rel="preconnect" href="ELSEWHERE"><link rel="stylesheet" href="ELSEWHERE/sheet"><link rel="prefetch" href="ELSEWHERE/next">
<meta http-equiv="refresh" content="0;url=ELSEWHERE/refresh"><base href="ELSEWHERE/">
<style>@import "ELSEWHERE/import"; p { background: url(ELSEWHERE/background) }</style>
<body onload="document.documentElement.style.background='#f00'">
<script>document.documentElement.style.background='#f00'; fetch("ELSEWHERE/fetch")</script><script src="ELSEWHERE/script"></script>
<a href="ELSEWHERE/link" style="position:fixed;inset:0"></a>
<iframe width=1 height=1 srcdoc='<link rel="preconnect" href="ELSEWHERE"><img src="ELSEWHERE/inner">'></iframe>
<p><img src="ELSEWHERE/image" width=1><video src="ELSEWHERE/video" width=1></video><iframe src="ELSEWHERE/frame"></iframe>
<object data="ELSEWHERE/object"></object><embed src="ELSEWHERE/embed">
<svg height=1><style><p><link rel="preconnect" href="ELSEWHERE"></style></svg>`

// elsewhere serves a page on another port, and counts connections: a hint opens one and asks for nothing.
func elsewhere(t *testing.T, page func(url string) string) (url string, connections *atomic.Int64) {
	connections = new(atomic.Int64)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprint(w, page("http://"+r.Host))
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL, connections
}

func (b *tab) frameIsGreen() bool {
	shot, err := png.Decode(bytes.NewReader(ask(b, chromedp.Screenshot(chromedp.CSS("iframe")))))
	if err != nil {
		b.t.Fatal(err)
	}
	red, green, _, _ := shot.At(shot.Bounds().Dx()/2, shot.Bounds().Dy()*3/4).RGBA()
	return red < 0x4000 && green > 0xc000
}

func TestViewRunsAndLoadsNothing(t *testing.T) {
	t.Parallel()
	url, connections := elsewhere(t, func(string) string { return "" })
	d := startDaemon(t)
	d.append("loan/1", "ada", strings.ReplaceAll(busyView, "ELSEWHERE", url))
	b := d.openTab()
	b.signIn(d.token("reader"))
	for _, path := range []string{"entries/1", "entries/1/view"} {
		b.open(path)
		eventually(t, "the view shows with its own style", b.frameIsGreen)
		b.do(chromedp.Click(chromedp.CSS("iframe")))
		eventually(t, "the click has been followed", func() bool {
			return ask(b, chromedp.Evaluate[string](`frames[0].location.hash`)) != ""
		})
		b.says("What the person saw")
		if !b.frameIsGreen() || connections.Load() != 0 {
			t.Fatalf("at %s the view changed, or made some of %d connections", path, connections.Load())
		}
	}
	b.do(chromedp.Navigate(url))
	if connections.Load() == 0 {
		t.Error("the count misses connections")
	}
}

// Another port is the same site, so the browser does send the cookie.
func TestFormOfAnotherOriginIsRefused(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	b := d.openTab()
	b.signIn(d.token("compliance"))
	key := ask(b, chromedp.Evaluate[string]("document.forms[0].form_key.value"))
	url, _ := elsewhere(t, func(string) string {
		return fmt.Sprintf(`<form method="post" action="http://%s/console/holds"><input name="form_key" value="%s">
			<input name="kind" value="stream"><input name="text" value="s"><input name="reason" value="r"><button>Send</button>`, d.HTTP, key)
	})
	b.do(chromedp.Navigate(url))
	b.press("Send")
	b.says("another site")
	b.open("holds")
	b.says("No hold is in force")
}
