package snapshot

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// ErrDamaged reports a file of a store that is not what was written.
var ErrDamaged = errors.New("the snapshot store is damaged")

// A manifest is a signed note: one of these lines, and a line of JSON.
const (
	formatPrefix  = "lacuna snapshot format "
	snapshotTitle = formatPrefix + "1: data"
	keysTitle     = formatPrefix + "1: keys"

	maxManifestSize = 1 << 20
	manifestsFolder = "manifests"
	snapshotsFolder = "snapshots"
	// endless is longer than any chain.
	endless = chain.Seq(math.MaxUint64)
)

// A heading says whose a manifest is, and how long that ledger was when it signed.
type heading struct {
	Ledger     string        `json:"ledger"`
	Tenant     string        `json:"tenant"`
	Lineage    state.Lineage `json:"lineage"`
	Time       time.Time     `json:"time"`
	Checkpoint string        `json:"checkpoint"`

	// Only a snapshot has these, and none that release 0.1 took. Turn is greater
	// than that of every snapshot which the store had by then.
	Turn      uint64     `json:"turn,omitempty"`
	Inventory *inventory `json:"inventory,omitempty"`

	checkpoint chain.Checkpoint
}

// compareEras puts the era that began later after the other, whatever the clocks
// said: each restore takes its blob numbers beyond those of all eras that it sees.
func compareEras(a, b *heading) int {
	return cmp.Compare(a.Lineage.Current().FirstBlob, b.Lineage.Current().FirstBlob)
}

func (h *heading) head() *heading { return h }
func (h *heading) key() string    { return h.Lineage.Current().Key }
func (h *heading) era() string    { return eraOf(h.key()) }

func eraOf(key string) string {
	hash := chain.DigestOf([]byte(key))
	return hex.EncodeToString(hash[:6])
}

// A keysManifest is what one era has put in a keys half.
type keysManifest struct {
	heading
	// The half has the secrets of the entries before Covered. It lists the records
	// before Listed; for those before Settled, their secrets have come and gone too.
	Covered chain.Seq `json:"covered"`
	Listed  chain.Seq `json:"listed"`
	Settled chain.Seq `json:"settled"`
	// Recipients are those that the secrets are encrypted to, if they are. Those
	// of the entries from Fresh on may still be encrypted to earlier ones.
	Recipients []string  `json:"recipients,omitempty"`
	Fresh      chain.Seq `json:"fresh"`

	// The list is the pages and then Tail. PagesHash is chained over the pages.
	Pages     int    `json:"pages"`
	PagesHash []byte `json:"pages_hash"`
	Tail      []byte `json:"tail"`

	// Forgetting is set from before a snapshot of another era is removed until all that goes with it is gone.
	Forgetting *forgetting `json:"forgetting,omitempty"`
}

type manifest interface{ head() *heading }

func newHeading(l *ledger.Ledger, tenant string) (heading, error) {
	signed, _, err := l.Checkpoint()
	if err != nil {
		return heading{}, err
	}
	checkpoint, err := chain.ReadCheckpoint(signed)
	return heading{
		Ledger: l.ID().String(), Tenant: tenant, Lineage: l.Lineage(), Time: l.Clock(),
		Checkpoint: string(signed), checkpoint: checkpoint,
	}, err
}

func writeManifest(ctx context.Context, l *ledger.Ledger, b bucket.Bucket, name, title string, m manifest) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	signed, err := l.SignNote(title + "\n" + string(body) + "\n")
	if err != nil {
		return err
	}
	return bucket.Write(ctx, b, name, signed)
}

func readManifest(ctx context.Context, b bucket.Bucket, name, title string, m manifest) error {
	signed, err := bucket.Read(ctx, b, name, maxManifestSize)
	if err != nil {
		return err
	}
	if err := parseManifest(signed, title, m); errors.Is(err, chain.ErrUnsupported) {
		return fmt.Errorf("%s: %w", name, err)
	} else if err != nil {
		return fmt.Errorf("%w: %s: %w", ErrDamaged, name, err)
	}
	return nil
}

// parseManifest accepts what the key named inside has signed. Whether that key
// is the ledger's is for the caller to find out from the chain.
func parseManifest(signed []byte, title string, m manifest) error {
	first, rest, _ := strings.Cut(string(signed), "\n")
	if first != title && strings.HasPrefix(first, formatPrefix) && !strings.HasPrefix(first, formatPrefix+"1:") {
		return fmt.Errorf("%w: this build reads snapshots of format 1", chain.ErrUnsupported)
	}
	body, _, _ := strings.Cut(rest, "\n")
	h := m.head()
	if first != title || json.Unmarshal([]byte(body), m) != nil || len(h.Lineage) == 0 {
		return errors.New("it is not a manifest")
	}
	verifier, err := note.NewVerifier(h.key())
	if err != nil {
		return errors.New("it names no key")
	}
	if opened, err := note.Open(signed, note.VerifierList(verifier)); err != nil || opened.Text != title+"\n"+body+"\n" {
		return errors.New("it does not match its signature")
	}
	h.checkpoint, err = chain.OpenCheckpoint([]byte(h.Checkpoint), h.key())
	return err
}

// readKeysManifests returns the manifest of every era that has written to a keys half.
func readKeysManifests(ctx context.Context, keys bucket.Bucket, ledgerID string) ([]*keysManifest, error) {
	names, err := keys.List(ctx, manifestsFolder)
	if err != nil {
		return nil, err
	}
	var all []*keysManifest
	for _, name := range names {
		if !eraName.MatchString(name) {
			continue // a file manager's or a copying tool's
		}
		m := new(keysManifest)
		if err := readManifest(ctx, keys, manifestsFolder+"/"+name, keysTitle, m); err != nil {
			return nil, err
		}
		if m.era() != name {
			return nil, fmt.Errorf("%w: %s/%s is signed by another key", ErrDamaged, manifestsFolder, name)
		} else if m.Ledger != ledgerID {
			return nil, fmt.Errorf("the keys half belongs to ledger %q, not to %s; each ledger needs a store of its own", m.Ledger, ledgerID)
		}
		all = append(all, m)
	}
	return all, nil
}
