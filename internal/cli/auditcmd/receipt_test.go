package auditcmd

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAReceiptIsFoundThoughARestoreUsedItsSeqAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "receipts")
	lines := `{"seq":7,"hash":"0a","origin":"old"}` + "\n" + `{"seq":7,"hash":"0b","origin":"new"}`
	if err := os.WriteFile(path, []byte(lines), 0o600); err != nil {
		t.Fatal(err)
	}
	for hash, want := range map[byte]string{0x0a: "old", 0x0b: "new", 0x0c: "old"} {
		if got, err := readReceiptOf(path, 7, []byte{hash}); err != nil || got.Origin != want {
			t.Errorf("hash %x: got %v, %v", hash, got, err)
		}
	}
}
