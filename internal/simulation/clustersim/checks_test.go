package clustersim

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/keyring/keyringtest"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
)

var tenants = []string{datadir.DefaultTenant, secondTenant}

func (w *world) noteCheckpoint(tenant string, by *machine, text []byte) chain.Checkpoint {
	checkpoint, err := chain.ReadCheckpoint(text)
	w.must(err)
	w.answers.checkpoints.add(signed{tenant, by.name, checkpoint})
	w.counts.add("checkpoints")
	return checkpoint
}

// noteStoredCheckpoints takes those of a stopped machine, which no client may have seen.
func (w *world) noteStoredCheckpoints(m *machine) {
	for _, tenant := range tenants {
		files, err := ledger.Inspect(m.dir.TenantDir(tenant), m.dir.KeysDir(tenant))
		if err != nil {
			continue // it is being made or discarded; one that is damaged fails the next start
		}
		if text := files.Source().Checkpoint(); len(text) > 0 {
			w.noteCheckpoint(tenant, m, text)
		}
		w.must(files.Close())
	}
}

func (w *world) checkErasures(m *machine) { w.checkErasuresOf(m, w.answers.forgotten.all()...) }

// checkErasuresOf looks at the slots in a machine's files, whether or not its daemon runs.
func (w *world) checkErasuresOf(m *machine, people ...*person) {
	m.files.Lock()
	defer m.files.Unlock()
	id := m.idLocked()
	for _, p := range people {
		if p.hasGivenUp(id) {
			continue
		}
		for _, blob := range w.watch.blobs(p) {
			for _, side := range []string{"keyring.000000", "keyring-b.000000"} {
				if !isZero(w.slot(filepath.Join(m.dir.KeysDir(p.tenant), side), blob.Number)) {
					w.report(notErased, "%s of %s has the secret of blob %d, of %s", side, m.name, blob.Number, p.name)
				}
			}
		}
	}
}

func (p *person) hasGivenUp(member string) bool {
	return slices.ContainsFunc(p.retired, func(retired string) bool { return strings.Contains(retired, member) })
}

// slot returns zeros if the first file of a keyring does not reach so far. No run is long enough for a second.
func (w *world) slot(path string, number chain.BlobNumber) []byte {
	slot := make([]byte, blobstore.SecretSize)
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		_, err = file.ReadAt(slot, int64(number)*int64(len(slot)))
	}
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, io.EOF) {
		w.must(err)
	}
	return slot
}

// checkFolders is for stopped machines. Unless the cluster had come to rest, a member may be behind.
func (w *world) checkFolders(isAtRest bool) {
	w.checkRaftFiles()
	for _, m := range w.machines {
		w.noteStoredCheckpoints(m)
		w.checkErasures(m)
		w.searchForErasedSecrets(m)
	}
	for _, m := range w.operator.members() {
		for _, tenant := range tenants {
			w.checkLedger(m, tenant, isAtRest)
		}
	}
}

// needles are secrets, by their first eight bytes.
type needles map[[8]byte]bool

func (n needles) add(secrets []byte) {
	for secret := range slices.Chunk(secrets, blobstore.SecretSize) {
		if !isZero(secret) {
			n[[8]byte(secret)] = true
		}
	}
}

// finder returns a function that reports whether any of them is in some bytes.
func (n needles) finder() func([]byte) bool {
	startOf := func(b []byte) int { return int(b[0])<<12 | int(b[1])<<4 | int(b[2])>>4 }
	starts := make([]bool, 1<<20)
	for needle := range n {
		starts[startOf(needle[:])] = true
	}
	return func(content []byte) bool {
		content = content[:min(len(content), len(bytes.TrimRight(content, "\x00"))+8)]
		for i := 0; i+8 <= len(content); i++ {
			if starts[startOf(content[i:])] && n[[8]byte(content[i:])] {
				return true
			}
		}
		return false
	}
}

// checkRaftFiles searches all that they have ever held, for every secret that was ever leased, plain or wrapped.
func (w *world) checkRaftFiles() {
	all := needles{}
	for _, secret := range w.watch.secrets {
		all.add(secret[:])
	}
	for _, slots := range w.watch.wrapped {
		all.add(slots)
	}
	hasSecret := all.finder()
	for _, written := range w.watch.raftWrites {
		if hasSecret(written) {
			w.report(inRaftFile, "a write of %d bytes has one", len(written))
		}
	}
}

// searchForErasedSecrets looks beyond their slots, in every file.
func (w *world) searchForErasedSecrets(m *machine) {
	erased := needles{}
	id := m.id()
	for _, p := range w.answers.forgotten.all() {
		for _, blob := range w.watch.blobs(p) {
			if secret := w.watch.secrets[blob.KeyCheck]; !p.hasGivenUp(id) {
				erased.add(secret[:])
			}
		}
	}
	hasSecret := erased.finder()
	for _, tenant := range tenants {
		for path, content := range keyringtest.Unwrapped(m.dir.KeysDir(tenant)) {
			if hasSecret(content) {
				w.report(notErased, "%s has one, wrapped", path)
			}
		}
	}
	w.must(filepath.WalkDir(m.dir.Path, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if hasSecret(content) {
			w.report(notErased, "%s has one", path)
		}
		return err
	}))
}

// checkLedger holds one member's copy against every receipt and checkpoint, and opens all its content.
func (w *world) checkLedger(m *machine, tenant string, isAtRest bool) {
	facts := slices.DeleteFunc(slices.Clone(w.answers.facts.all()), func(f fact) bool { return f.tenant != tenant })
	files, err := ledger.Inspect(m.dir.TenantDir(tenant), m.dir.KeysDir(tenant))
	if err != nil {
		if isAtRest && len(facts) > 0 {
			w.report(lost, "tenant %s of %s does not open: %v", tenant, m.name, err)
		}
		return
	}
	defer files.Close()
	hashes, roots := w.readChain(m, files)
	for _, f := range facts {
		seq := int(f.receipt.GetSeq())
		if seq < len(hashes) && !bytes.Equal(hashes[seq][:], f.receipt.GetHash()) || seq >= len(hashes) && isAtRest {
			w.report(lost, "%s lacks fact %s", m.name, f.id)
		}
	}
	if len(hashes) == 0 {
		return
	}
	own, err := chain.ReadCheckpoint(files.Source().Checkpoint())
	w.must(err)
	for _, c := range w.answers.checkpoints.all() {
		// A tenant whose creation was never committed had another origin and key, and no client has seen those.
		if c.tenant != tenant || c.Origin != own.Origin && c.Size == 1 {
			continue
		}
		size := int(c.Size)
		if size < len(roots) && roots[size] != c.Root || size >= len(roots) && isAtRest {
			w.report(conflict, "%s signed %d entries of tenant %s that are not those of %s", c.by, c.Size, tenant, m.name)
		}
	}
	if isAtRest {
		_, err = files.VerifyStopped(context.Background(), chain.Verifier{Report: func(f chain.Finding) {
			w.report(lost, "tenant %s of %s: %v", tenant, m.name, f)
		}})
		w.must(err)
	}
}

// readChain returns the hash of each entry, and the root at each size from 0 on.
func (w *world) readChain(m *machine, files *ledger.Files) (hashes []chain.Hash, roots []tlog.Hash) {
	var tree chain.Tree
	roots = append(roots, tree.Root())
	ids := map[string]bool{}
	for batch, err := range files.Source().Entries(context.Background(), 0) {
		w.must(err)
		for _, encoded := range batch {
			hashes = append(hashes, chain.HashEntry(encoded))
			tree.Add(tlog.RecordHash(encoded), func(int, tlog.Hash) {})
			roots = append(roots, tree.Root())
			var e chain.Entry
			w.must(e.Decode(encoded))
			if e.IsFact() && ids[e.Fact.ID] {
				w.report(lost, "%s has fact %s twice", m.name, e.Fact.ID)
			}
			ids[e.Fact.ID] = true
		}
	}
	return hashes, roots
}
