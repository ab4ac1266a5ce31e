package view_test

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/net/html"
	"pgregory.net/rapid"

	"github.com/lacuna-ledger/lacuna/internal/console/view"
)

// textOf returns what a parser finds to read in a page, also in the pages that it holds.
func textOf(t *testing.T, page []byte) string {
	root, err := html.ParseWithOptions(bytes.NewReader(page), html.ParseOptionEnableScripting(false))
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for node := range root.Descendants() {
		if node.Type == html.TextNode && node.Parent.Data != "style" {
			text.WriteString(node.Data)
		}
		for _, a := range node.Attr {
			if a.Key == "srcdoc" || a.Key == "value" {
				text.WriteString(textOf(t, []byte(strings.ReplaceAll(a.Val, "<link", "&lt;link"))))
			}
		}
	}
	return text.String()
}

func TestAPageKeepsItsTextAndCountsWhatIsLeftOut(t *testing.T) {
	const gap = "Embedded content is left out here."
	for _, c := range []struct {
		page, text string
		leftOut    view.LeftOut
	}{
		{"\uFEFF\n<p>é &amp; 1 < 2", "é & 1 < 2", view.LeftOut{}},
		{`<textarea><a href=x> <link rel=y> &amp;</textarea>`, "<a href=x> <link rel=y> &", view.LeftOut{}},
		{`<input value="<link rel=y>">`, "<link rel=y>", view.LeftOut{}},
		{`<xmp><iframe src=x> &amp;</xmp>after`, "<iframe src=x> &amp;after", view.LeftOut{}},
		{`<body onload=go()><script>write("<b>x")</script><noscript><b>off</b></noscript>`, "off", view.LeftOut{Scripts: 2}},
		{`<script type="application/ld+json">{}</script>data`, "data", view.LeftOut{}},
		{`<p>a<iframe src=//x>unseen</iframe>b<embed src=y>`, "a" + gap + "b" + gap, view.LeftOut{Frames: 2}},
		{`<iframe src=//x srcdoc="<p>inner<script>1</script>"></iframe> outer`, "inner outer", view.LeftOut{Scripts: 1}},
		{`<link rel=stylesheet href=a><style>@import url(b); p{background:url( "c")} i{background:url(data:,)}</style>`, "", view.LeftOut{Styles: 2, Pictures: 1}},
		{`<img src=a.png><img src="DATA:image/gif,">`, "", view.LeftOut{Pictures: 1}},
		{`<svg><title/><text><![CDATA[a<b]]></text></svg>`, "a<b", view.LeftOut{}},
	} {
		shown := view.Show([]byte(c.page))
		if got := textOf(t, shown.Data); shown.Kind != view.Page || got != c.text || shown.LeftOut != c.leftOut {
			t.Errorf("%s\nreads %q without %+v, as\n%s", c.page, got, shown.LeftOut, shown.Data)
		}
	}
}

func TestTextIsReadInItsOwnEncoding(t *testing.T) {
	for _, c := range []struct{ data, text, encoding string }{
		{"<p>Zo\xeb pays \x80 5", "<p>Zoë pays € 5", "windows-1252"},
		{"Zo\xeb", "Zoë", "windows-1252"},
		{"<p>" + strings.Repeat(" ", 2000) + "Zoë", "Zoë", ""},
		{"<meta charset=windows-1251><p>\xc0\xed\xed\xe0", "<p>Анна", "windows-1251"},
		{"<meta charset=windows-1252><p>Zoë", "<p>Zoë", ""},
		{"\xff\xfe<\x00p\x00>\x00\xeb\x00", "<p>ë", "utf-16le"},
	} {
		shown := view.Show([]byte(c.data))
		if !strings.HasSuffix(string(shown.Data), c.text) || shown.Encoding != c.encoding {
			t.Errorf("%.40q is read as %q in %q", c.data, shown.Data, shown.Encoding)
		}
	}
}

// A browser may take any "<" for the start of a tag, so none may begin one that connects.
func TestNoTagThatConnectsIsLeftInAnyContext(t *testing.T) {
	pieces := []string{
		"<svg>", "</svg>", "<math>", "<style>", "</style>", "<title>", "</title>", "<textarea>", "</textarea>", "<noscript>", "</noscript>",
		"<xmp>", "<plaintext>", "<!--", "-->", "<![CDATA[", "]]>", "<!doctype ", "<p ", "</", "<", ">", "/", `"`, "'", "=", "&lt;", "\x00", " ",
		"<link rel=preconnect href=//host>", "<IFRAME src=//host>", "</iframe>", `<iframe srcdoc="`, "<a href=//host>", "<meta http-equiv=refresh>", "link ",
	}
	connects := regexp.MustCompile(`(?i)<(link|meta|base|frame|object|embed|script)[\s/>]|<(a|iframe)\s[^>]*\b(href|src)="//host`)
	rapid.Check(t, func(t *rapid.T) {
		page := "<p>" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 12).Draw(t, "pieces"), "")
		if shown := view.Show([]byte(page)); connects.Match(shown.Data) {
			t.Fatalf("%q is shown as %q", page, shown.Data)
		}
	})
}

func TestExtension(t *testing.T) {
	for start, want := range map[string]string{
		"\x89PNG\r\n\x1a\n": "png", "%PDF-1.7": "pdf", "\x00\x01": "bin", "MZ\x90\x00": "bin", "words": "txt", "": "txt", "[sic] words": "txt",
		`{"cut": "of`: "json", "<p>x": "html", "<!DOCTYPE html><svg>": "html", `<?xml version="1.0"?><svg>`: "svg", `<?xml version="1.0"?><a/>`: "xml",
	} {
		if got := view.Extension([]byte(start)); got != want {
			t.Errorf("%q is taken for %s, not %s", start, got, want)
		}
	}
}
