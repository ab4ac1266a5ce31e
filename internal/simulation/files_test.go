package simulation

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing/synctest"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
)

// mayStayUnsynced matches what nothing relies on: the journal's zeros, and the
// keys' note of the chain's length. The removal of a file that is left over may too.
var mayStayUnsynced = regexp.MustCompile(`/journal\.[01]$|^life-\d+/keys/t/pair$`)

var mayComeBack = regexp.MustCompile(`\.pack$|\.run$|/creating$|/rotation$`)

func (w *world) checkSynced() {
	synctest.Wait()
	for _, path := range w.disk.Unsynced() {
		_, err := os.Stat(filepath.Join(w.root, path))
		leftOver := err != nil && mayComeBack.MatchString(path)
		w.require(leftOver || mayStayUnsynced.MatchString(path), "%s is not synced", path)
	}
}

// checkNoStraySecret runs straight after recovery, when no secret is on lease.
func (w *world) checkNoStraySecret() {
	cited := map[chain.BlobNumber]bool{}
	for e, err := range w.l.Entries(ctx, 0, w.l.Size()) {
		w.must(err)
		for ref := range e.Blobs() {
			cited[ref.Number] = true
		}
	}
	keyrings, err := filepath.Glob(filepath.Join(w.options().KeysDir, "keyring*"))
	w.must(err)
	end := w.leased()
	for _, path := range keyrings {
		index, err := strconv.ParseUint(filepath.Ext(path)[1:], 10, 64)
		w.must(err)
		keyring, err := os.ReadFile(path)
		w.must(err)
		number := chain.BlobNumber(index << 22)
		for slot := range slices.Chunk(keyring, 32) {
			// Past the end are the secrets of a lease that was never granted. They sealed nothing, and the next lease overwrites them.
			w.require(cited[number] || number >= end || len(bytes.Trim(slot, "\x00")) == 0, "blob %d has no entry, and has a secret", number)
			number++
		}
	}
	for _, number := range w.largeFiles() {
		w.require(cited[number] || !w.l.Blobs().HasSecret(number), "upload %d has no entry, and can still be opened", number)
	}
}

// leased returns the number after the last lease, from the sound states in the keys' pair file.
func (w *world) leased() (end chain.BlobNumber) {
	const endAt, crcAt = 48, 64
	pair, err := os.ReadFile(filepath.Join(w.options().KeysDir, "pair"))
	w.must(err)
	for state := range slices.Chunk(pair[:2*512], 512) {
		if crc32.ChecksumIEEE(state[:crcAt]) == binary.LittleEndian.Uint32(state[crcAt:]) {
			end = max(end, chain.BlobNumber(binary.LittleEndian.Uint64(state[endAt:])))
		}
	}
	w.require(end > 0, "the keys' pair file has no sound state")
	return end
}

func (w *world) largeFiles() (numbers []chain.BlobNumber) {
	paths, err := filepath.Glob(filepath.Join(w.options().Dir, "blobs", "large", "*", "*[0-9]"))
	w.must(err)
	for _, path := range paths {
		number, err := strconv.ParseUint(filepath.Base(path), 10, 64)
		w.must(err)
		numbers = append(numbers, chain.BlobNumber(number))
	}
	return numbers
}

// checkRoomGivenBack runs once a restart has had time to finish what the last run left.
func (w *world) checkRoomGivenBack() {
	for _, number := range w.largeFiles() {
		w.require(w.l.Blobs().HasSecret(number), "blob %d is shredded, and its file stays", number)
	}
}

// checkStopped verifies a ledger as a crash left it, before any recovery could mend it.
func (w *world) checkStopped() {
	o := w.options()
	if w.damaged || !ledger.Exists(o.Dir) || ledger.IsRestoring(o.Dir) {
		return
	}
	files, err := ledger.Inspect(o.Dir, o.KeysDir)
	w.require(err == nil, "the stopped ledger does not open: %w", err)
	defer files.Close()
	files.UseRoots(o.Roots)
	if w.tiered {
		w.must(files.UseTier(w.tier(), 0))
	}
	var findings []chain.Finding
	_, err = files.VerifyStopped(ctx, chain.Verifier{Report: func(f chain.Finding) { findings = append(findings, f) }})
	// Reading alone cannot mend a location that was torn. The recovery that follows must.
	findings = slices.DeleteFunc(findings, func(f chain.Finding) bool {
		return f.Damage == chain.DamageIndex && strings.HasSuffix(f.Detail, blobstore.ErrMislaid.Error())
	})
	w.require(err == nil && len(findings) == 0, "verifying the stopped ledger found %v, %v", findings, err)
}

// A removal is a line of the deletion ledger, about a fact or some part of it.
type removal struct {
	fact   chain.Seq
	partly bool
}

// checkFiles searches every file for what must be in none, and returns what the deletion ledger has.
func (w *world) checkFiles() (recorded map[removal]bool) {
	recorded = map[removal]bool{}
	if segments, _ := os.ReadDir(w.deletionLedgerDir()); len(segments) > 0 {
		for reading, err := range deletionledger.Read(w.deletionLedgerDir()) {
			w.must(err)
			recorded[removal{reading.Line.FactSeq(), reading.Line.Part != 0}] = true
			dropped := slices.ContainsFunc(segments, func(e fs.DirEntry) bool { return e.Name() == reading.Line.Dropped })
			w.require(!dropped, "the deletion ledger says that it dropped %s, which is there", reading.Line.Dropped)
		}
	}
	// By their first eight bytes: salts, digests and scrubbed secrets; shredded secrets; all secrets.
	nowhere, notInLedger, onlyInKeys := map[[8]byte]*fact{}, map[[8]byte]*fact{}, map[[8]byte]*fact{}
	for _, p := range w.pieces() {
		f, state := p.fact, p.state()
		removed := f.seq != 0 && recorded[removal{fact: f.seq}]
		w.require(!removed || f.doomed, "the deletion ledger says that fact %d was removed", f.seq)
		trimmed := f.seq != 0 && recorded[removal{f.seq, true}]
		w.require(!trimmed || slices.ContainsFunc(f.parts, func(p *part) bool { return p.doomed }), "the deletion ledger says that part of fact %d was removed", f.seq)
		for _, telltale := range state.telltales {
			nowhere[[8]byte(telltale)] = f
		}
		for _, number := range state.blobs {
			w.require(!state.shredded && !state.scrubbed && !removed || w.slots(number) == nil, "a slot of fact %d is not overwritten", f.seq)
		}
		for _, secret := range state.secrets {
			onlyInKeys[[8]byte(secret)] = f
			if state.scrubbed || removed {
				nowhere[[8]byte(secret)] = f
			} else if state.shredded {
				notInLedger[[8]byte(secret)] = f
			}
		}
	}
	w.must(filepath.WalkDir(w.root, func(path string, d fs.DirEntry, err error) error {
		inLedger := strings.HasPrefix(path+"/", w.home()+"/")
		if err == nil && !inLedger && strings.HasPrefix(d.Name(), "life-") {
			return fs.SkipDir // the folders that a restore replaces count as lost
		} else if err != nil || d.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		content = w.withDecrypted(content)
		w.require(!bytes.Contains(content, []byte(mark)), "%s holds content", path)
		if f := search(content, nowhere); f != nil {
			w.require(false, "%s holds a salt, digest or scrubbed secret of fact %d", path, f.seq)
		}
		w.require(!inLedger || search(content, notInLedger) == nil, "%s holds a shredded secret", path)
		w.require(strings.Contains(path, "/keys/") || search(content, onlyInKeys) == nil, "%s holds a secret", path)
		return err
	}))
	for _, content := range w.disk.Freed() {
		w.require(search(w.withDecrypted(content), onlyInKeys) == nil, "a file was removed with a secret in it")
		w.require(!slices.ContainsFunc(w.faults.keys, func(key []byte) bool { return bytes.Contains(content, key) }),
			"a file was removed with a root key or a slot in it")
	}
	return recorded
}

func search(content []byte, needles map[[8]byte]*fact) *fact {
	var starts [1 << 16]bool
	for needle := range needles {
		starts[int(needle[0])<<8|int(needle[1])] = true
	}
	for i := 0; i+8 <= len(content); i++ {
		if starts[int(content[i])<<8|int(content[i+1])] {
			if f := needles[[8]byte(content[i:])]; f != nil {
				return f
			}
		}
	}
	return nil
}
