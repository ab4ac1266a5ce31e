package rowfile

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
)

func written(w io.WriteCloser, text string) {
	_, err := io.WriteString(w, text)
	if err := errors.Join(err, w.Close()); err != nil {
		panic(err)
	}
}

var packers = map[string]func(text string) string{
	"gzip": func(text string) string {
		var packed bytes.Buffer
		written(gzip.NewWriter(&packed), text)
		return packed.String()
	},
	"zstd": func(text string) string {
		var packed bytes.Buffer
		w, _ := zstd.NewWriter(&packed, zstd.WithZeroFrames(true))
		written(w, text)
		return packed.String()
	},
}

func TestACompressedFileReadsAsItsText(t *testing.T) {
	for name, pack := range packers {
		for _, text := range []string{"", "{}\n{\"a\":1}\n", "a;b\r\nx;y\r\n", utf16(t, "a\tb\nx\tü\n")} {
			want := payloads(t, File{}, text)
			for _, packed := range []string{pack(text), pack(text[:len(text)/2]) + pack(text[len(text)/2:])} {
				if got := payloads(t, File{}, packed); !slices.Equal(got, want) {
					t.Errorf("%s, %q: got %q", name, text, got)
				}
			}
		}
		if got := payloads(t, File{Name: "rows.CSV.gz"}, pack("[a]\nx\n")); !slices.Equal(got, []string{`{"[a]":"x"}`}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
	if got := payloads(t, File{}, "\x50\x2a\x4d\x18\x01\x00\x00\x00?"+packers["zstd"]("{}")); len(got) != 1 {
		t.Errorf("after a frame to skip: got %q", got)
	}
}

func TestACompressedFileThatIsNotWholeIsRefused(t *testing.T) {
	for name, pack := range packers {
		for _, text := range []string{"a,b\n" + strings.Repeat("MARK,y\n", 20000), "{\"a\":\"MARK\"}\n{}\n"} {
			first := pack(text)
			packed := first + pack("\n")
			for end := 4; end < len(packed); end++ {
				if _, err := read(t, new(File), strings.NewReader(packed[:end])); (err == nil) != (end == len(first)) {
					t.Fatalf("%s, %d of %d + %d bytes: got %v", name, end, len(first), len(packed)-len(first), err)
				}
			}
			refused(t, Options{}, first[:len(first)-1], "damaged or cut short")
			refused(t, Options{}, first+"more MARK", "damaged or cut short")
			refused(t, Options{}, first[:len(first)-1]+string([]byte{^first[len(first)-1]}), "damaged or cut short")

			failure := errors.New("the disk failed")
			_, err := read(t, new(File), io.MultiReader(strings.NewReader(first[:len(first)/2]), iotest.ErrReader(failure)))
			if !errors.Is(err, failure) {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
	refused(t, Options{}, "\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00", "--long")
}

func TestOtherKindsOfFileAreNamed(t *testing.T) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := w.WriteHeader(&tar.Header{Name: "MARK", Size: 2}); err != nil {
		t.Fatal(err)
	}
	written(w, "{}")
	pack := packers["gzip"]
	for want, text := range map[string]string{
		"tar archive": pack(archive.String()), "twice": pack(pack("{}")), "zip": "PK\x03\x04MARK", "bzip2": "BZh91AY&SYMARK",
	} {
		refused(t, Options{}, text, want)
	}
}
