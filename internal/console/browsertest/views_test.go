//go:build outside

package browsertest

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// viewText returns what can be read in the frame, in its fields, and in the frames that it holds.
func (b *tab) viewText() string {
	b.t.Helper()
	return ask(b, chromedp.Evaluate[string](`(function read(w) {
		return [w.document.body.innerText, ...[...w.document.querySelectorAll("textarea")].map(e => e.value), ...Array.from(w, read)].join("|")
	})(frames[0])`))
}

func TestAViewKeepsItsTextAndSaysWhatIsLeftOut(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	cases := []struct{ view, text, notice string }{
		{`<p>Offer</p><script>document.write("Rate 4.5")</script>`, "Offer", "Left out here: 1 script"},
		{`<p>Terms</p><iframe src="/terms"></iframe>`, "Embedded content is left out here", "1 embedded page or document"},
		{`<p>Terms</p><iframe srcdoc="<p>Clause 7"></iframe>`, "Clause 7", ""},
		{`<textarea>See <a href="x">this</a> and <link rel=y></textarea>`, `See <a href="x">this</a> and <link rel=y>`, ""},
		{"<p>Zo\xeb pays \x80 5</p>", "Zoë pays € 5", "read as windows-1252"},
	}
	for _, c := range cases {
		d.append("loan/1", "Ada Byron", c.view)
	}
	b := d.officer()
	for i, c := range cases {
		b.open(fmt.Sprint("entries/", i+1))
		if text, notice := b.viewText(), b.part(".left-out"); !strings.Contains(text, c.text) || !strings.Contains(notice, c.notice) || c.notice == "" && notice != "" {
			t.Errorf("%q reads %q, with the notice %q", c.view, text, notice)
		}
	}
	b.open("entries/1")
	b.press("Read its source")
	if text := b.viewText(); !strings.Contains(text, cases[0].view) {
		t.Errorf("the source reads %q", text)
	}
}

const wideView = `<!doctype html><body style="margin:0"><div style="width:1100px;height:900px;background:#dde">A wide screen</div>`

func screenshotView(t *testing.T) string {
	var file bytes.Buffer
	check(t, png.Encode(&file, image.NewGray(image.Rect(0, 0, 1100, 900))))
	return file.String()
}

func TestAWideViewFitsAndHasAFullSizeAndAnExtension(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	views := []string{wideView, screenshotView(t)}
	for _, view := range views {
		d.append("loan/1", "Ada Byron", view)
	}
	b := d.officer()
	// The size at which the view is drawn, and that of the box around it.
	const sizes = `[document.querySelector(".frame > *"), document.querySelector(".frame")].
		flatMap(e => (r => [r.width, r.height])(e.getBoundingClientRect())).map(Math.round)`
	for i, extension := range []string{"html", "png"} {
		b.open(fmt.Sprint("entries/", i+1))
		s := ask(b, chromedp.Evaluate[[]int](sizes))
		if whole := s[0] * 900 / 1100; s[0] >= 1100 || s[0] != s[2] || s[1] < whole-1 || s[1] > whole+1 || s[3] < s[1] {
			t.Errorf("the %s view and its box measure %v", extension, s)
		}
		if saved := d.read(b.save("Download (", fmt.Sprintf("fact-%d-view.%s", i+1, extension))); saved != views[i] {
			t.Errorf("the %s view is not saved as it came", extension)
		}
		b.press("Full size")
		if s := ask(b, chromedp.Evaluate[[]int](sizes)); s[0] < 1100 || s[1] != 900 || s[3] < 900 {
			t.Errorf("at full size the %s view and its box measure %v", extension, s)
		}
	}
}
